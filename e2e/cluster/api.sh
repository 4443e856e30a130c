#!/usr/bin/env bash
# Runs etcd and a Kubernetes API server until it is sent SIGTERM. Writes WORK/kubeconfig, and then WORK/ready.
# Usage: api.sh WORK IP API_PORT ETCD_PORT ETCD_PEER_PORT
set -euo pipefail
cd "$1"
ip=$2 port=$3 etcd=http://127.0.0.1:$4
export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/kubecache
# shellcheck disable=SC2046 # one word for each job
trap 'kill -KILL $(jobs -p); wait 2>/dev/null' EXIT
trap exit TERM INT

umask 077
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=kubernetes -keyout api.key -out api.crt \
  -addext "subjectAltName=IP:$ip,IP:10.96.0.1" -addext basicConstraints=critical,CA:FALSE 2>/dev/null
openssl genrsa -out accounts.key 2048
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://$ip:$port", certificate-authority: $PWD/api.crt}}]
users: [{name: admin, user: {token: "$token"}}]
END

etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
  --listen-peer-urls "http://127.0.0.1:$5" >etcd.log 2>&1 &
# The Service called kubernetes cannot point at loopback.
[[ $ip == 127.* ]] && reconciler=none || reconciler=lease
kube-apiserver --etcd-servers="$etcd" --bind-address="$ip" --advertise-address="$ip" --secure-port="$port" \
  --endpoint-reconciler-type="$reconciler" --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv \
  --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 --kubelet-preferred-address-types=InternalIP \
  --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.key \
  --service-account-signing-key-file=accounts.key >api.log 2>&1 &
until kubectl get --raw /readyz >/dev/null 2>&1; do
  kill -0 $! || { tail api.log; exit 1; }
  sleep 0.5
done
touch ready
wait
