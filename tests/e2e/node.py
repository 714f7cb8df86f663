"""A one-node cluster of real programs. Like a new EKS node, it has no CNI until aws-node runs."""

import os
import secrets

import yaml

from ekshealth.sandbox.kube import Kube
from ekshealth.sandbox.waiting import wait_until
from tests.e2e import downloads, images
from tests.e2e.seal import NODE_ADDRESS, WORK
from tests.e2e.shell import answer, run, start

NAME = "ip-10-0-0-10"
GROUP = "general"
API_PORT = 6443
API_URL = f"https://{NODE_ADDRESS}:{API_PORT}"
CLUSTER_DNS = "172.20.0.10"
KUBECONFIG = WORK / "kubeconfig"
API_CERTIFICATE = WORK / "apiserver/apiserver.crt"
SIGNING_KEY = WORK / "service-accounts.key"
LABELS = {
    "topology.kubernetes.io/region": images.REGION,
    "topology.kubernetes.io/zone": f"{images.REGION}a",
    "eks.amazonaws.com/nodegroup": GROUP,
}


class Node:
    def __init__(self):
        self._kubelet = None
        token = secrets.token_hex()
        _start_containerd()
        _start_control_plane(token)
        self.kube = Kube(API_URL, API_CERTIFICATE, token)
        self.start_kubelet(CLUSTER_DNS)

    def start_kubelet(self, cluster_dns):
        """Start the kubelet, or restart it with another address for its pods."""
        if self._kubelet:
            self._kubelet.terminate()
            self._kubelet.wait()
        self._kubelet = start(
            "kubelet",
            "kubelet",
            f"--config={_write('kubelet.yaml', _kubelet_config(cluster_dns))}",
            f"--kubeconfig={KUBECONFIG}",
            f"--root-dir={WORK}/kubelet",
            f"--cert-dir={WORK}/kubelet-certificates",
            f"--hostname-override={NAME}",
            f"--node-ip={NODE_ADDRESS}",
            f"--node-labels={','.join(f'{key}={value}' for key, value in LABELS.items())}",
        )
        configz = f"/api/v1/nodes/{NAME}/proxy/configz"
        wait_until(lambda: cluster_dns in (answer("kubectl", "get", "--raw", configz) or ""), "the kubelet", 120)

    def start_kube_proxy(self):
        config = {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "mode": "nftables",
            "hostnameOverride": NAME,
            "clientConnection": {"kubeconfig": str(KUBECONFIG)},
            # Zeros leave the machine's own settings alone.
            "oomScoreAdj": 0,
            "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        }
        start("kube-proxy", "kube-proxy", f"--config={_write('kube-proxy.yaml', config)}")


def _write(name, content):
    path = WORK / name
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return path


def _start_control_plane(token):
    tokens = _write("tokens.csv", f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", SIGNING_KEY, "2048")
    _write_kubeconfig(token)
    start("etcd", "etcd", f"--data-dir={WORK}/etcd")
    start(
        "kube-apiserver",
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={NODE_ADDRESS}",
        f"--secure-port={API_PORT}",
        f"--cert-dir={API_CERTIFICATE.parent}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://issuer.example",
        f"--service-account-key-file={SIGNING_KEY}",
        f"--service-account-signing-key-file={SIGNING_KEY}",
        "--service-cluster-ip-range=172.20.0.0/16",
        "--kubelet-preferred-address-types=InternalIP",
        "--allow-privileged",
    )
    wait_until(lambda: answer("kubectl", "get", "--raw", "/readyz"), "the API server", 120)
    common = [f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"]
    start("kube-scheduler", "kube-scheduler", *common)
    start(
        "kube-controller-manager",
        "kube-controller-manager",
        *common,
        f"--root-ca-file={API_CERTIFICATE}",
        f"--service-account-private-key-file={SIGNING_KEY}",
        f"--flex-volume-plugin-dir={WORK}/volume-plugins",
    )


def _write_kubeconfig(token):
    cluster = {"server": API_URL, "certificate-authority": str(API_CERTIFICATE)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "e2e", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "admin"}}],
        "current-context": "e2e",
    }
    _write(KUBECONFIG.name, config).chmod(0o600)
    os.environ["KUBECONFIG"] = str(KUBECONFIG)


def _start_containerd():
    runtime = _write("crun", '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n')
    runtime.chmod(0o755)
    (WORK / "cni").mkdir()
    config = f"""
        version = 2
        root = "{WORK}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE_IMAGE}"
        disable_apparmor = true
        disable_cgroup = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        registry.config_path = "{images.HOSTS}"
        cni.bin_dir = "{downloads.cni_plugins()}"
        cni.conf_dir = "{WORK}/cni"
        containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
        containerd.runtimes.runc.options.BinaryName = "{runtime}"
    """
    start("containerd", "containerd", f"--config={_write('containerd.toml', config)}")
    # The kubelet wants its folder to be a shared mount, and would otherwise make one itself.
    (WORK / "kubelet").mkdir()
    run("mount", "-t", "tmpfs", "--make-shared", "tmpfs", WORK / "kubelet")


def _kubelet_config(cluster_dns):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "clusterDNS": [cluster_dns],
        "clusterDomain": "cluster.local",
        "resolvConf": str(_write("resolv.conf", "nameserver 10.0.0.2\n")),
        "providerID": f"aws:///{images.REGION}a/i-0123456789abcdef0",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "volumePluginDir": f"{WORK}/volume-plugins",
        # The rest keeps it from managing the machine that it is a guest on.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "evictionHard": {},
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
    }
