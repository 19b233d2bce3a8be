#!/bin/sh
# Creates what a new farm needs in generated/, beside this script: a self-signed certificate, one tenant
# with its token, a Redis password, and keys for the blob store. The arguments are further DNS names for the
# certificate.
set -eu
cd "$(dirname "$0")"

# For Kubernetes. To use a bucket of your own, edit this file.
blob_store_keys() {
    cat <<END
HINTFARM_BLOB_STORE=s3://hintfarm
AWS_ENDPOINT_URL=http://blobs:8333
AWS_ACCESS_KEY_ID=hintfarm
AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 32)
END
}

if [ -e generated ] && [ ! -e generated/blob-store.env ]; then
    blob_store_keys >generated/blob-store.env
    echo "added $PWD/generated/blob-store.env, and kept the other secrets" >&2
    exit 0
fi
if [ -e generated ]; then
    echo "$PWD/generated exists; remove it to replace every secret" >&2
    exit 1
fi
# The folder keeps other users out. The files stay readable, because Compose mounts each one as it is
# into a container that runs as another user.
mkdir -m 700 generated
cd generated
umask 022

names="IP:127.0.0.1"
for name in localhost gateway gateway.hintfarm gateway.hintfarm.svc "$@"; do
    names="$names,DNS:$name"
done
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 -subj /CN=hintfarm \
    -addext "subjectAltName=$names" -keyout tls.key -out tls.crt
chmod 644 tls.key

token=$(openssl rand -hex 32)
printf %s "$token" >token
cat >tenants.toml <<END
version = 1

[tenants.admin]
operator = true
token_sha256 = ["$(openssl dgst -sha256 -r token | cut -d' ' -f1)"]
END

password=$(openssl rand -hex 32)
echo "requirepass $password" >redis-auth.conf
cat >redis.env <<END
HINTFARM_REDIS=redis://:$password@redis:6379
REDISCLI_AUTH=$password
END
blob_store_keys >blob-store.env

echo "export HINTFARM_TLS_CA='$PWD/tls.crt' HINTFARM_TOKEN=\"\$(cat '$PWD/token')\""
