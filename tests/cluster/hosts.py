"""A launcher and two hosts on a network of their own, with no route out and no disk in common.

The hosts look freshly installed: a login, `python3`, sshd and rsync. In place of a package index they have
this environment's packages, without mscgl.
"""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import yaml

from tests.faults.commands import Command
from tests.faults.namespaces import Namespace
from tests.faults.traps import HOOK, Traps, wait_for
from tests.manual import shown

ROOT = Path(__file__).parents[2]
PACKAGES = Path(sysconfig.get_path("purelib"))
ADDRESSES = {"launcher": "192.0.2.1", "head": "192.0.2.2", "worker": "192.0.2.3"}
PROGRAMS = [
    "ip",
    "nsenter",
    "rclone",
    "rsync",
    "ss",
    "ssh",
    "ssh-keygen",
    "/usr/sbin/sshd",
    "tmux",
    "unshare",
    "uptime",
]

PROFILE = """
export PATH=/srv/bin:$PATH PYTHONPATH=/srv/hook:/srv/packages TRAPS=/srv/traps
export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=false  # pip reads the second as "isolation: false"
export AWS_EC2_METADATA_DISABLED=true AWS_REQUEST_CHECKSUM_CALCULATION=when_required
export RAY_OVERRIDE_RESOURCES='{"CPU": 1, "GPU": 0}'
export RAY_health_check_period_ms=500 RAY_health_check_timeout_ms=5000 RAY_health_check_failure_threshold=3
"""
RAY_COMMAND = "#!/usr/bin/env python3\nimport sys\nfrom ray.scripts.scripts import main\nsys.exit(main())\n"
BOOT = """
hostname "$1"
mount --bind "$2" /srv
mount --bind -o ro "$3" /srv/environment
for name in passwd hosts profile.d; do mount --bind /srv/etc/$name /etc/$name; done
for hidden in "$4" /tmp /run /dev/shm; do mount -t tmpfs none "$hidden"; done
mkdir /run/sshd
"""


class Host(Namespace):
    """`disk` is its /srv, as seen from outside."""

    def __init__(self, name, folder, key):
        self.name, self.disk, self.home = name, folder / name, folder / name / "home"
        for part in ("home/.ssh", "bin", "etc/profile.d", "environment", "packages"):
            (self.disk / part).mkdir(parents=True)
        shutil.copytree("/etc/skel", self.home, dirs_exist_ok=True)
        shutil.copytree(HOOK, self.disk / "hook")
        shutil.copy(key.with_suffix(".pub"), self.home / ".ssh/authorized_keys")
        files = {
            "etc/passwd": "tester:*:0:0::/srv/home:/bin/bash\nsshd:*:999:65534::/run/sshd:/bin/false\n",
            "etc/hosts": "127.0.0.1 localhost\n127.0.1.1 " + name + "\n",
            "etc/profile.d/host.sh": PROFILE,
            "bin/ray": RAY_COMMAND,
        }
        for path, text in files.items():
            (self.disk / path).write_text(text)
        (self.disk / "bin/ray").chmod(0o755)
        (self.disk / "bin/python3").symlink_to(Path(sys.executable).resolve())
        for package in PACKAGES.iterdir():
            if "mscgl" not in package.name:
                (self.disk / "packages" / package.name).symlink_to(f"/srv/environment/{package.name}")
        self.set_traps()
        self.boot()

    def boot(self):
        """With its disk as it was left, and nothing else."""
        super().__init__()
        self.shell(BOOT, self.name, self.disk, PACKAGES, ROOT)

    def lose_power(self):
        self.shell("ip link set eth0 down")  # it says no goodbye
        self.power_off()

    def set_traps(self, **held):
        """For the processes that start from now on."""
        self.traps = Traps(self.disk / "traps", **held)

    def login(self, *command):
        """The command line that runs a command here, in a login shell with nothing inherited."""
        script = '. ~/.bashrc; cd ~/checkout 2>/dev/null || cd; exec "$@"'
        return [*self.enter, "env", "-i", "HOME=/srv/home", "bash", "-lc", script, "bash", *command]

    def start_sshd(self):
        self.shell("""
            test -f /srv/host_key || ssh-keygen -q -t ed25519 -N '' -f /srv/host_key
            env -i /usr/sbin/sshd -f /dev/null -h /srv/host_key -o StrictModes=no -E /srv/sshd.log
        """)

    def bytes_received(self):
        [line] = [line for line in self.shell("cat /proc/net/dev").splitlines() if "eth0:" in line]
        return int(line.split(":")[1].split()[0])


class Site:
    """The three machines. The launcher holds a copy of the checkout, with cluster.yaml filled in."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._commands = folder, stack, 0
        key = folder / "id_ed25519"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.launcher, self.head, self.worker = (
            stack.enter_context(Host(name, folder, key)) for name in ADDRESSES
        )
        shutil.copy(key, self.launcher.home / ".ssh")
        self._connect()

        self.checkout = self.launcher.home / "checkout"
        shutil.copytree(ROOT, self.checkout, symlinks=True, ignore=_not_source)
        (self.checkout / "data").mkdir()
        config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
        config["provider"] |= {"head_ip": ADDRESSES["head"], "worker_ips": [ADDRESSES["worker"]]}
        config["auth"]["ssh_user"] = "tester"
        (self.checkout / "cluster.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def ray(self, verb, *arguments):
        """Start `ray VERB cluster.yaml ...` on the launcher."""
        return self.start("ray", verb, "cluster.yaml", *arguments)

    def start(self, *words):
        self._commands += 1
        log = self._folder / f"{self._commands}-{words[1]}.log"
        return self._stack.enter_context(Command(self.launcher.login(*words), log))

    def follow(self, start, *more, **changes):
        """Start the guide's line that starts so, with more arguments for mscgl, and other paths or URIs."""
        words = shown("docs/guide/cluster.md", start)
        for old, new in changes.items():
            words = [word.replace(old, new) for word in words]
        if words[1] == "exec":
            return self.start(*words[:-1], " ".join([words[-1], *more]))
        return self.start(*words, *more)

    def serve_s3(self):
        """On the launcher. Gives a run's URI there, and its folder."""
        shutil.copy(shutil.which("rclone"), self.launcher.disk / "bin")
        (self.launcher.disk / "objects/bucket").mkdir(parents=True)
        address = f"{ADDRESSES['launcher']}:9000"
        command = self.launcher.login(*s3_server("/srv/objects", address))
        self._stack.enter_context(Command(command, self._folder / "s3.log"))
        return s3_uri(address), self.launcher.disk / "objects/bucket/run"

    def job(self, stream, out, *more):
        """By Ray's Jobs API, through the port that `dashboard` forwards."""
        changes = {"/home/you/mscgl-data/shop": stream, "s3://bucket/shop": out}
        return self.follow("ray job submit", *more, **changes)

    def dashboard(self):
        tunnel = self.follow("ray dashboard")
        wait_for(lambda: "8265" in [port for _, port in self.launcher.listening()], "the forwarded port")
        return tunnel

    def _connect(self):
        switch = """
            ip link add name switch type bridge
            ip address add "$1/24" dev switch
            ip link set switch up
        """
        self.launcher.shell(switch, ADDRESSES["launcher"])
        self._plug_in(self.head)
        self._plug_in(self.worker)

    def _plug_in(self, host):
        """A machine keeps its hardware address, and its old cable may outlast it."""
        address, port = ADDRESSES[host.name], f"to{host.pid}"
        cable = f"ip link add name {port} type veth peer name eth0 netns {host.pid}"
        subprocess.run(["nsenter", f"--target={self.launcher.pid}", "--net", *cable.split()], check=True)
        self.launcher.shell('ip link set "$1" master switch up', port)
        script = 'ip address add "$1/24" dev eth0; ip link set eth0 address "02:00:00:00:00:0$2" up'
        host.shell(script, address, address[-1])

    def reboot(self, host):
        host.boot()
        self._plug_in(host)
        host.start_sshd()


def s3_server(folder, address, program="rclone"):
    return [
        program,
        "serve",
        "s3",
        str(folder),
        "--addr",
        address,
        "--auth-key",
        "tester,secret",
        "--config",
        "",
        "-q",
    ]


def s3_uri(address):
    return f"s3://tester:secret@bucket/run?scheme=http&region=us-east-1&endpoint_override={address}"


def _not_source(folder, names):
    unwanted = {"__pycache__", *(("runs", "data") if Path(folder) == ROOT else ())}
    return [name for name in names if name.startswith(".") or name in unwanted]
