#!/usr/bin/env bash
# Runs a command beside a one-node cluster, in namespaces and cgroups of its own. It needs root, and cgroup v1.
# Usage: node.sh WORK COMMAND...
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$1
shift
controllers=(cpu cpuacct cpuset memory devices freezer blkio pids)

if [ $$ != 1 ]; then
  [ -w /sys/fs/cgroup/pids ] || { echo "this needs root, on a host with cgroup v1" >&2; exit 1; }
  groups=()
  for controller in "${controllers[@]}"; do
    parent=/sys/fs/cgroup/$controller$(awk -F: -v c="$controller" '$2 == c {print $3}' /proc/self/cgroup)
    groups+=("$parent/picket-node-$$")
    mkdir "${groups[-1]}"
    [ "$controller" != cpuset ] || for file in cpus mems; do cat "$parent/cpuset.$file" >"${groups[-1]}/cpuset.$file"; done
  done
  trap '[ -z "$(jobs -rp)" ] || kill -KILL $!; sleep 2; find "${groups[@]}" -depth -type d -exec rmdir {} +' EXIT
  (
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
    exec unshare --net --mount --uts --ipc --cgroup --pid --fork --mount-proc --kill-child "$0" "$work" "$@"
  ) &
  wait $!
  exit
fi

hostname node
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
umount -R /sys
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controller in "${controllers[@]}"; do mount --mkdir -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"; done
# The kubelet would set these for the whole machine, so it is shown copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.244.0.1/24 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/24 dev cni0
sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1

export KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/kubecache WORK=$work
mkdir "$work/cni"
cat >"$work/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "gateway": "10.244.0.1", "routes": [{"dst": "10.96.0.0/24"}]}}]}
END
cat >"$work/containerd.toml" <<END
version = 2
root = "$work/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:1"
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$work/cni" }
END
cat >"$work/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
clusterDNS: [10.244.0.1]
clusterDomain: cluster.local
volumePluginDir: $work/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
cat >"$work/Corefile" <<END
.:53 {
  bind 10.244.0.1
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG test
  }
}
END

start() { "$@" >"$work/$1.log" 2>&1 & }
await() { timeout 120 sh -c 'until "$@"; do sleep 0.5; done' sh "$@" >/dev/null 2>&1 || { echo "gave up on: $*" >&2; return 1; }; }
"$here/api.sh" "$work" 10.244.0.1 6443 2379 2380 &
start containerd --config "$work/containerd.toml"
await ctr version
"$here/images.sh"
await test -e "$work/ready"
start kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false --flex-volume-plugin-dir "$work/flex" \
  --service-account-private-key-file "$work/accounts.key" --root-ca-file "$work/api.crt"
start kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
start kubelet --kubeconfig "$KUBECONFIG" --config "$work/kubelet.yaml" --node-ip 10.244.0.1
start kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.244.0.0/24 --oom-score-adj 0 --conntrack-max-per-core 0 \
  --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
start coredns -conf "$work/Corefile"
await kubectl wait node/node --for=condition=Ready --timeout=1s
await kubectl get serviceaccount default

# In place of a storage provisioner.
mkdir -m 777 "$work/volume"
kubectl apply -f - >/dev/null <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {capacity: {storage: 8Gi}, accessModes: [ReadWriteOnce], hostPath: {path: $work/volume}}
END
"$@"
