from dataclasses import dataclass

import grpc
import pytest
import trustme
from grpc import StatusCode

from hintfarm.v1 import farm_pb2
from hintfarm.v1.compile_pb2 import PRIORITY_BATCH
from hintfarm.v1.farm_pb2 import CancelRequest, CompileBatchRequest, SubmitRequest, WatchRequest
from hintfarm.v1.farm_pb2_grpc import FarmServiceStub
from hintfarm.v1.pins_pb2 import FindResultsRequest
from hintfarm.v1.status_pb2 import GetCapabilitiesRequest, PurgeRequest
from hintfarm_core.content import artifact_set, digest_of
from tests.gateway.calls import DISPATCH, download, fresh, held_up, refused, request_for, upload
from tests.support.farm import CHANNEL_OPTIONS, Farm

TENANTS = {
    "ana": 'certificates = ["ana.test"]',
    "ben": 'certificates = ["ben"]',
    "admin": "operator = true",
    "hasty": "requests_per_second = 0.001",
    "steady": "requests_per_second = 20",
    "small": "jobs_in_flight = 1",
}


@dataclass
class Secured:
    farm: Farm
    authority: trustme.CA
    with_tokens: object
    with_certificates: object

    def channel(self, gateway, token=None, certificate=None):
        identity = (certificate.private_key_pem, certificate.cert_chain_pems[0]) if certificate else ()
        credentials = grpc.ssl_channel_credentials(
            *(pem.bytes() for pem in (self.authority.cert_pem, *identity))
        )
        if token:
            credentials = grpc.composite_channel_credentials(
                credentials, grpc.access_token_call_credentials(token)
            )
        return grpc.secure_channel(gateway.address, credentials, CHANNEL_OPTIONS)

    def tenant(self, name):
        return FarmServiceStub(self.channel(self.with_tokens, f"token-of-{name}"))

    def holder_of(self, certificate):
        return FarmServiceStub(self.channel(self.with_certificates, certificate=certificate))


@pytest.fixture(scope="module")
def secured(own_farm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert")
    certificate.private_key_pem.write_to_path(folder / "key")
    hashes = {name: digest_of(f"token-of-{name}".encode()).sha256 for name in TENANTS}
    tables = (f'[tenants.{name}]\ntoken_sha256 = ["{hashes[name]}"]\n{TENANTS[name]}\n' for name in TENANTS)
    (folder / "tenants").write_text("version = 1\n" + "".join(tables))
    flags = ["--tls-cert", folder / "cert", "--tls-key", folder / "key", "--tenants", folder / "tenants"]
    flags += ["--log-level", "debug"]
    with_certificates = own_farm.add_gateway(*flags, "--tls-client-ca", folder / "ca")
    return Secured(own_farm, authority, own_farm.add_gateway(*flags), with_certificates)


@pytest.mark.parametrize("token", [None, "token-of-nobody"])
def test_every_call_needs_a_known_token(secured, token):
    with secured.channel(secured.with_tokens, token) as channel:
        for method in farm_pb2.DESCRIPTOR.services_by_name["FarmService"].methods:
            with refused(StatusCode.UNAUTHENTICATED):
                list(channel.stream_stream(f"/hintfarm.v1.FarmService/{method.name}")(iter([b""])))


def test_a_tls_gateway_does_not_answer_in_plain_text(secured):
    with refused(StatusCode.UNAVAILABLE):
        secured.farm.stub(secured.with_tokens).GetCapabilities(GetCapabilitiesRequest())


@pytest.mark.parametrize(("tenant", "alternative_name"), [("ana", "ana.test"), ("ben", "unlisted.test")])
def test_a_certificate_names_its_tenant_by_alternative_or_common_name(secured, tenant, alternative_name):
    certificate, data = secured.authority.issue_cert(alternative_name, common_name="ben"), fresh()
    digest = upload(secured.holder_of(certificate), data)
    assert download(secured.tenant(tenant), digest) == data


def test_a_certificate_needs_the_right_issuer_and_a_listed_name(secured):
    for certificate, code in (
        (None, StatusCode.UNAVAILABLE),
        (trustme.CA().issue_cert("ana.test"), StatusCode.UNAVAILABLE),
        (secured.authority.issue_cert("nobody.test"), StatusCode.UNAUTHENTICATED),
    ):
        with refused(code):
            secured.holder_of(certificate).GetCapabilities(GetCapabilitiesRequest())


@pytest.mark.parametrize("other", ["ben", "admin"])
def test_a_second_tenant_gets_nothing_of_the_first(secured, other):
    first, second, source = secured.tenant("ana"), secured.tenant(other), fresh()
    submission = first.Submit(SubmitRequest(request=request_for(source))).id
    (result,) = list(first.Watch(WatchRequest(id=submission)))[-1].response.results

    for digest in (digest_of(source), result.artifacts[0].digest):
        with refused(StatusCode.NOT_FOUND):
            download(second, digest)
    with refused(StatusCode.INVALID_ARGUMENT):
        upload(second, b"", digest_of(source))
    assert first.Compile(request_for(digest_of(source))).results[0].cached
    with refused(StatusCode.FAILED_PRECONDITION):
        second.Compile(request_for(digest_of(source)))
    with refused(StatusCode.NOT_FOUND):
        list(second.Watch(WatchRequest(id=submission)))
    with refused(StatusCode.NOT_FOUND):
        second.Cancel(CancelRequest(id=submission))
    wanted = FindResultsRequest(
        wanted=[{"artifacts": artifact_set(a.digest.sha256 for a in result.artifacts)}]
    )
    assert [bool(each.FindResults(wanted).results[0].size) for each in (first, second)] == [True, False]
    assert second.Purge(PurgeRequest(keys=[result.key.sha256, result.kernels[0].key])).results == 0
    # Not even whether the first has compiled it.
    (own,) = second.Compile(request_for(source)).results
    assert (own.cached, [kernel.cached for kernel in own.kernels]) == (False, [False])


def test_only_an_operator_purges_another_tenant(secured):
    ana, ben, request = secured.tenant("ana"), secured.tenant("ben"), request_for(DISPATCH)
    ana.Compile(request)
    ben.Compile(request)
    with refused(StatusCode.PERMISSION_DENIED):
        ben.Purge(PurgeRequest(all=True, tenant="ana"))
    assert ana.Compile(request).results[0].cached
    assert secured.tenant("admin").Purge(PurgeRequest(all=True, tenant="ana")).results > 0
    assert [each.Compile(request).results[0].cached for each in (ana, ben)] == [False, True]


def test_a_tenant_past_its_rate_is_told_when_to_return_and_slows_no_other(secured):
    hasty = secured.tenant("hasty")
    for _ in range(2):
        hasty.GetCapabilities(GetCapabilitiesRequest())
    with refused(StatusCode.RESOURCE_EXHAUSTED, "requests a second") as caught:
        hasty.GetCapabilities(GetCapabilitiesRequest())
    assert 900_000 < int(dict(caught.value.trailing_metadata())["grpc-retry-pushback-ms"]) <= 1_000_000
    assert secured.tenant("ana").GetCapabilities(GetCapabilitiesRequest()).targets


def test_a_rate_slows_a_batch_and_refuses_no_entry(secured):
    entries = (CompileBatchRequest(index=n, request=request_for(DISPATCH)) for n in range(50))
    answers = list(secured.tenant("steady").CompileBatch(entries))
    assert [answer.WhichOneof("answer") for answer in answers] == ["response"] * 50


def test_jobs_in_flight_are_limited_for_each_tenant_and_priority(secured):
    small = secured.tenant("small")

    def submit(stub, **fields):
        return stub.Submit(SubmitRequest(request=request_for(fresh(), **fields))).id

    with held_up(secured.farm):
        first = submit(small)
        with refused(StatusCode.RESOURCE_EXHAUSTED) as caught:
            submit(small)
        assert int(dict(caught.value.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
        assert submit(small, priority=PRIORITY_BATCH)
        assert submit(secured.tenant("ana"))
    list(small.Watch(WatchRequest(id=first)))
    assert submit(small)


def test_no_token_or_source_reaches_a_log(secured):
    secured.tenant("ana").Compile(request_for(fresh(DISPATCH + b"// confidential")))
    with refused(StatusCode.UNAUTHENTICATED):
        secured.tenant("nobody").GetCapabilities(GetCapabilitiesRequest())
    logs = "".join(each.output() for each in (*secured.farm.gateways, *secured.farm.workers))
    assert "caller refused" in logs
    assert "token-of" not in logs
    assert "confidential" not in logs
