//! Finding out whether a sandbox can start here, and what mends it if it cannot.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_sys::{Env, Run};

use crate::station::Station;

/// What every sandbox is started with. The system can refuse each of these.
pub const BUBBLEWRAP_OPTIONS: [&str; 5] =
    ["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"];

const TIMEOUT: Duration = Duration::from_secs(60);

/// A word in `/etc/os-release`, and the command that installs bubblewrap on such a system.
const INSTALLERS: [(&str, &str); 7] = [
    ("debian", "sudo apt-get install bubblewrap"),
    ("fedora", "sudo dnf install bubblewrap"),
    ("rhel", "sudo dnf install bubblewrap"),
    ("suse", "sudo zypper install bubblewrap"),
    ("alpine", "sudo apk add bubblewrap"),
    ("nixos", "nix profile install nixpkgs#bubblewrap"),
    ("arch", "sudo pacman -S bubblewrap"),
];

/// Switches of the kernel, each with the value at which it forbids a sandbox and one that does not.
const SWITCHES: [(&str, &str, &str); 2] =
    [("kernel.unprivileged_userns_clone", "0", "1"), ("user.max_user_namespaces", "0", "15000")];

impl Station {
    pub(crate) fn bubblewrap(&self) -> Option<PathBuf> {
        self.env.which("bwrap", "/".as_ref())
    }

    /// Starts an empty sandbox, and refuses if that fails.
    pub fn ensure_sandbox_can_start(&self) -> Result<()> {
        let system = Path::new("/");
        if !cfg!(target_os = "linux") {
            bail!(refusal("it needs Linux", "run grid in a Linux virtual machine"));
        }
        let Some(program) = self.bubblewrap() else {
            bail!(refusal("bubblewrap is not installed", &installing(system)));
        };
        // If bubblewrap is ended while it starts, its child waits for it for ever. So this trial,
        // which ends by itself, ignores the SIGTERM that a tool's children get when the tool dies.
        let tried = Run::new("/bin/sh", system, Env::default(), TIMEOUT)
            .named("bwrap")
            .args(["-c", r#"trap '' TERM; exec "$0" "$@""#])
            .arg(&program)
            .args(BUBBLEWRAP_OPTIONS)
            .args("--ro-bind / / --proc /proc --dev /dev /bin/sh -c :".split(' '))
            .output()?;
        if !tried.status.success() {
            let cause = tried.failure(Code::SandboxUnavailable).message;
            bail!(refusal(&cause, &permitting(system, &program)));
        }
        Ok(())
    }
}

fn refusal(cause: &str, remedy: &str) -> Problem {
    Code::SandboxUnavailable.error(format!("the sandbox cannot start: {cause}")).hint(format!(
        "{remedy}; or set sandbox.enabled = false in grid.toml, and agents run with all of your rights"
    ))
}

fn installing(system: &Path) -> String {
    let release = std::fs::read_to_string(system.join("etc/os-release")).unwrap_or_default();
    let names: String = release.lines().filter(|line| line.starts_with("ID")).collect();
    match INSTALLERS.iter().find(|(name, _)| names.contains(name)) {
        Some((_, command)) => format!("run `{command}`"),
        None => "install your system's package bubblewrap".into(),
    }
}

/// How to let the installed bubblewrap make its namespaces.
fn permitting(system: &Path, program: &Path) -> String {
    let is_at = |switch: &str, value: &str| {
        let file = system.join("proc/sys").join(switch.replace('.', "/"));
        std::fs::read_to_string(file).is_ok_and(|found| found.trim() == value)
    };
    if system.join(".dockerenv").exists() || system.join("run/.containerenv").exists() {
        return "start this container with `--security-opt seccomp=unconfined --security-opt \
                apparmor=unconfined --security-opt systempaths=unconfined`"
            .into();
    }
    if is_at("kernel.apparmor_restrict_unprivileged_userns", "1") {
        let profile = format!(
            "abi <abi/4.0>, profile bwrap {} flags=(unconfined) {{ userns, }}",
            crate::resolved(program).display()
        );
        return format!(
            "run `echo '{profile}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
        );
    }
    match SWITCHES.iter().find(|(switch, forbids, _)| is_at(switch, forbids)) {
        Some((switch, _, permits)) => format!("run `sudo sysctl -w {switch}={permits}`"),
        None => "let your user make user namespaces, which `unshare -Ur true` tries".into(),
    }
}

#[cfg(test)]
mod tests {
    use grid_sys::store;

    use super::*;

    fn system_with(file: &str, content: &str) -> tempfile::TempDir {
        let system = tempfile::tempdir().unwrap();
        store::write_private(&system.path().join(file), content.as_bytes()).unwrap();
        system
    }

    #[test]
    fn the_remedy_is_the_systems_own() {
        let ubuntu = system_with("etc/os-release", "ID=ubuntu\nID_LIKE=debian\n");
        assert!(installing(ubuntu.path()).contains("apt-get"));
        for (file, content, remedy) in [
            ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "apparmor_parser"),
            ("proc/sys/user/max_user_namespaces", "0\n", "max_user_namespaces=15000"),
            (".dockerenv", "", "--security-opt"),
        ] {
            let advice = permitting(system_with(file, content).path(), "/usr/bin/bwrap".as_ref());
            assert!(advice.contains(remedy), "{advice}");
        }
    }
}
