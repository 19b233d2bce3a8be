"""Whatever a message holds, the answer is a result or a refusal that names a cause."""

import grpc
import pytest
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from grpc import StatusCode
from hypothesis import given, settings
from hypothesis import strategies as st

from hintfarm.v1 import farm_pb2
from hintfarm_core.content import digest_of
from tests.gateway.calls import DISPATCH, request_for
from tests.support.farm import CHANNEL_OPTIONS

METHODS = list(farm_pb2.DESCRIPTOR.services_by_name["FarmService"].methods)
REFUSALS = {StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND, StatusCode.FAILED_PRECONDITION}
LIKELY_TEXT = ["vulkan", "stock", "3.14", "dim0=1..8", "--iree-opt-level=O3", "default", "*", "0" * 64]
SCALARS = {
    Field.CPPTYPE_BOOL: st.booleans(),
    Field.CPPTYPE_DOUBLE: st.floats(),
    Field.CPPTYPE_ENUM: st.integers(-1, 4),
    Field.CPPTYPE_INT32: st.integers(-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: st.integers(-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: st.integers(0, 2**32 - 1),
    Field.CPPTYPE_UINT64: st.integers(0, 2**64 - 1),
    Field.CPPTYPE_STRING: st.sampled_from(LIKELY_TEXT) | st.text(max_size=20),
}


def values(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return st.dictionaries(*map(values, field.message_type.fields), max_size=3)
    if field.message_type:
        one = messages(field.message_type)
    else:
        one = st.binary(max_size=20) if field.type == Field.TYPE_BYTES else SCALARS[field.cpp_type]
    return st.lists(one, max_size=3) if field.is_repeated else one


def messages(descriptor):
    fields = st.fixed_dictionaries({}, optional={field.name: values(field) for field in descriptor.fields})
    return fields.map(lambda chosen: message_factory.GetMessageClass(descriptor)(**chosen))


@pytest.fixture(scope="module")
def call(own_farm):
    with grpc.insecure_channel(own_farm.address, CHANNEL_OPTIONS) as channel:
        logged = len(own_farm.gateways[0].output())

        def call_(name, data):
            # On the wire, every kind of call is a stream each way.
            try:
                answers = list(channel.stream_stream(f"/hintfarm.v1.FarmService/{name}")(iter([data])))
            except grpc.RpcError as error:
                assert error.code() in REFUSALS, (error.details(), own_farm.gateways[0].output())
                assert error.details()
            else:
                assert answers
            assert "Traceback" not in own_farm.gateways[0].output()[logged:]

        yield call_


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
@settings(max_examples=40)
@given(data=st.data())
def test_any_fields_or_bytes_get_an_answer_or_a_refusal(call, method, data):
    encoded = messages(method.input_type).map(lambda message: message.SerializeToString())
    call(method.name, data.draw(encoded | st.binary(max_size=30)))


@settings(max_examples=150)
@given(data=st.data())
def test_so_does_a_good_request_with_one_field_changed(call, data):
    request = request_for(digest_of(DISPATCH))
    part = data.draw(st.sampled_from([request, request.options, request.source.digest]))
    field = data.draw(st.sampled_from(list(part.DESCRIPTOR.fields)))
    part.MergeFrom(type(part)(**{field.name: data.draw(values(field))}))
    call("Compile", request.SerializeToString())
