//! A user's systemd, in namespaces and a control group of its own.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;

use crate::process::Running;

/// Its `/run/systemd` says that the machine was started by systemd. The outer shell removes the control group afterwards.
const START: &str = r#"
own=$(findmnt -n -t cgroup2 -o TARGET | head -1)$(sed -n 's/^0:://p' /proc/self/cgroup)
export group=$own/picket-test-$$
mkdir "$group" || exit
sh -ec 'echo $$ >"$group/cgroup.procs"
  exec unshare --user --map-root-user --mount --cgroup sh -ec "
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /run/systemd
    mkdir /run/systemd/system
    exec /lib/systemd/systemd --user"' &
trap 'kill $!; wait' TERM
wait
find "$group" -depth -type d -exec rmdir {} +
"#;

pub struct Systemd {
    _manager: Running,
}

impl Systemd {
    pub fn start(home: &Path, runtime_dir: &Path) -> Self {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(runtime_dir)
            .unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", START])
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", home)
            .env("XDG_RUNTIME_DIR", runtime_dir);
        let mut manager = Running::start(&mut command, runtime_dir.join("systemd.log"));
        manager.wait_for("systemd listens", |_| {
            runtime_dir.join("systemd/private").exists().then_some(())
        });
        Self { _manager: manager }
    }
}
