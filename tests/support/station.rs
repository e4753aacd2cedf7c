use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::processes::{self, Background};
use super::ran::Ran;
use super::slurm::Slurm;

pub(crate) const PIPELINE: &str = "grid-ready | grid-beadw claim | grid-worktree add | grid-spawn run | grid-land | grid-reap | grid-beadw session";

const GIT_CONFIG: &str = "[user]\nname = Tester\nemail = tester@example.invalid\n\
    [init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n\
    [receive]\nautogc = false\n[advice]\ndetachedHead = false\n";

const EVENTS: &str = r#"
init() { echo '{"type":"system","subtype":"init","session_id":"'$1'"}'; }
say() { echo '{"type":"assistant","message":{"id":"m","model":"x","content":[{"type":"text","text":"'$1'"}]}}'; }
burn() { echo '{"type":"assistant","message":{"id":"'$1'","model":"x","content":[],"usage":{"input_tokens":'$2'}}}'; }
result() { echo '{"type":"result","subtype":"success","result":"Done."'"$1"'}'; }
unknown() { echo '{"type":"result","subtype":"error_during_execution","is_error":true,"errors":["No conversation"]}'; }
"#;

/// Scripts run in `root`, and see `$ROOT`, `$TREES` (the worktrees), `$REMOTE` (a bare repository) and `$HOME` (scratch).
/// `$HOME/bin` comes first on PATH. The one commit holds the files `f` and `.gitignore`.
///
/// Dropping it stops its agents, and fails the test if any process of it lives on.
pub(crate) struct Station {
    pub(crate) home: PathBuf,
    pub(crate) root: PathBuf,
    pub(crate) remote: PathBuf,
    env: BTreeMap<String, String>,
    settings: BTreeMap<String, String>,
    pub(crate) slurm: Option<Slurm>,
    _scratch: TempDir,
}

impl Station {
    /// A clone with no settings.
    pub(crate) fn plain() -> Self {
        let scratch = tempfile::Builder::new().prefix("grid-test-").tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        // Every test is also one of paths with blanks and letters beyond ASCII.
        let (root, remote) = (home.join("my répo"), home.join("remote.git"));
        fs::create_dir(&root).unwrap();
        fs::write(home.join(".gitconfig"), GIT_CONFIG).unwrap();
        let tools = Path::new(env!("CARGO_BIN_EXE_grid")).parent().unwrap();
        let path = format!(
            "{}/bin:{}:{}",
            home.display(),
            tools.display(),
            std::env::var("PATH").unwrap()
        );
        let paths = [("HOME", &home), ("ROOT", &root), ("REMOTE", &remote), ("TMPDIR", &home)];
        let mut env: BTreeMap<_, _> = paths
            .iter()
            .map(|(name, path)| (name.to_string(), path.display().to_string()))
            .collect();
        env.extend([
            ("PATH".into(), path),
            ("TREES".into(), format!("{}.grid", root.display())),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
            // No test may find the machine's own cluster.
            ("SLURM_CONF".into(), "/dev/null".into()),
            ("LANG".into(), "C.UTF-8".into()),
        ]);
        let station = Self {
            home,
            root,
            remote,
            env,
            settings: BTreeMap::new(),
            slurm: None,
            _scratch: scratch,
        };
        station.ok(r#"git init -q --bare "$REMOTE"; git init -q; git remote add origin "$REMOTE"
            seq 1 20 >f; printf '.env\nnode_modules/\n' >.gitignore
            git add .; git commit -qm first; git push -q origin main; echo /grid.toml >>.git/info/exclude"#);
        station
    }

    /// A clone that owns the prefix `app`, with the built-in ledger.
    pub(crate) fn new() -> Self {
        Self::plain()
            .set("substation", r#"[{ name = "app" }]"#)
            .set_text("budget.free_disk", "1KiB")
    }

    /// Puts `key = value` into grid.toml. The value is TOML.
    pub(crate) fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.insert(key.into(), value.into());
        let lines: String =
            self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        // A dispatcher may be reading it.
        fs::write(self.home.join("grid.toml.new"), lines).unwrap();
        fs::rename(self.home.join("grid.toml.new"), self.root.join("grid.toml")).unwrap();
        self
    }

    /// Sets a setting whose value is text.
    pub(crate) fn set_text(self, key: &str, text: &str) -> Self {
        self.set(key, &Value::from(text).to_string())
    }

    /// Chooses a provider. Slurm gets a cluster of its own.
    pub(crate) fn provider(self, name: &str) -> Self {
        if name == "slurm" { self.on_slurm(false) } else { self.set_text("spawn.provider", name) }
    }

    /// A node that `is_apart` has its own process table.
    pub(crate) fn on_slurm(mut self, is_apart: bool) -> Self {
        let conf = self.slurm.insert(Slurm::start(is_apart)).conf();
        self.env("SLURM_CONF", &conf)
            .set_text("spawn.provider", "slurm")
            .set_text("slurm.poll", "300ms")
            .set_text("slurm.start_wait", "90s")
    }

    /// Makes a shell script the agent.
    pub(crate) fn agent(self, script: &str) -> Self {
        self.set("agent.command", &Value::from(["sh", "-ec", script].to_vec()).to_string())
    }

    /// Lets a shell script stand in for Claude Code. The functions of `EVENTS` print its events.
    pub(crate) fn stand_in(self, script: &str) -> Self {
        self.script("../bin/stand-in", &format!("{EVENTS}{script}"))
            .set("agent.claude.command", r#"["stand-in"]"#)
            .set("sandbox.enabled", "false")
    }

    /// Makes an open bead whose title is "Do" and its id.
    pub(crate) fn bead(self, id: &str) -> Self {
        self.ok(&format!("grid-beadw create --id {id} --title 'Do {id}'"));
        self
    }

    pub(crate) fn import(&self, beads: impl Iterator<Item = Value>) {
        let lines: String = beads.map(|bead| format!("{bead}\n")).collect();
        self.feed("grid-beadw import", lines).exits(0);
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub(crate) fn envs(self, variables: Vec<(String, String)>) -> Self {
        variables.iter().fold(self, |station, (name, value)| station.env(name, value))
    }

    /// Puts a folder before all others on PATH but `$HOME/bin`.
    pub(crate) fn path(self, dir: &Path) -> Self {
        let path = self.env["PATH"].replacen(':', &format!(":{}:", dir.display()), 1);
        self.env("PATH", &path)
    }

    /// Writes a shell script that can be run, at a path from the root checkout.
    pub(crate) fn script(self, path: &str, script: &str) -> Self {
        // A file that this process had open for writing could be busy in a child of another thread.
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut write = self.command(r#"cat >"$1""#);
        write.arg("sh").arg(&path);
        assert_cmd::Command::from_std(write)
            .write_stdin(format!("#!/bin/sh\n{script}\n"))
            .assert()
            .success();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub(crate) fn hook(self, name: &str, script: &str) -> Self {
        self.script(&format!(".git/hooks/{name}"), script)
    }

    /// A program in the root checkout, with nothing of the caller's environment.
    pub(crate) fn direct(&self, argv: &[&str]) -> Command {
        let mut folders = std::env::split_paths(&self.env["PATH"]);
        let program = folders.find_map(|dir| Some(dir.join(argv[0])).filter(|path| path.is_file()));
        let mut command = Command::new(program.unwrap_or_else(|| panic!("{} is missing", argv[0])));
        command.args(&argv[1..]).current_dir(&self.root).env_clear().envs(&self.env);
        command
    }

    /// The same for `sh -e` with this script.
    pub(crate) fn command(&self, script: &str) -> Command {
        self.direct(&["sh", "-ec", script])
    }

    pub(crate) fn sh(&self, script: &str) -> Ran {
        self.feed(script, "")
    }

    pub(crate) fn feed(&self, script: &str, stdin: impl Into<Vec<u8>>) -> Ran {
        let mut command = assert_cmd::Command::from_std(self.command(script));
        Ran::new(
            script,
            command.write_stdin(stdin).timeout(Duration::from_secs(300)).output().unwrap(),
        )
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> Ran {
        self.sh(script).exits(0)
    }

    /// The same, in a bead's worktree.
    #[track_caller]
    pub(crate) fn within(&self, bead: &str, script: &str) -> Ran {
        self.ok(&format!("cd '{}'; {script}", self.worktree(bead).display()))
    }

    /// Starts a script and does not wait. With `exec` in it, the pid is the tool's.
    pub(crate) fn background(&self, script: &str) -> Background {
        Background::start(script, self.command(script))
    }

    /// The station as the libraries have it, for calling them in this process.
    pub(crate) fn opened(&self) -> grid_station::Station {
        let env = self.env.iter().collect();
        let invocation =
            grid_station::Invocation { dir: self.root.clone(), env, ..Default::default() };
        grid_station::Station::open(invocation).unwrap()
    }

    pub(crate) fn worktree(&self, bead: &str) -> PathBuf {
        self.home.join("my répo.grid").join(bead.rsplit_once('-').unwrap().0).join(bead)
    }

    /// Waits for a file in `$HOME` to end in a line break, and gives it without that.
    #[track_caller]
    pub(crate) fn await_line(&self, name: &str) -> String {
        let read = || fs::read_to_string(self.home.join(name)).unwrap_or_default();
        processes::eventually(&format!("a line in {name}"), || read().ends_with('\n'));
        read().trim_end().into()
    }

    /// A bead as the ledger has it.
    #[track_caller]
    pub(crate) fn stored(&self, id: &str) -> Value {
        let beads = self.ok("grid-beadw export").jobs();
        beads
            .into_iter()
            .find(|bead| bead["id"] == id)
            .unwrap_or_else(|| panic!("the ledger has no {id}"))
    }

    /// The session beads of a work bead.
    pub(crate) fn sessions(&self, id: &str) -> Vec<Value> {
        self.ok("grid-beadw export")
            .jobs()
            .into_iter()
            .filter(|bead| bead["issue_type"] == "session" && bead["metadata"]["work_bead"] == id)
            .collect()
    }

    /// A bead's `standing`, as `grid-status` has it.
    #[track_caller]
    pub(crate) fn standing(&self, id: &str) -> Value {
        let jobs = self.ok("grid-status").jobs();
        jobs.into_iter()
            .find(|job| job["bead"]["id"] == id)
            .map_or(Value::Null, |job| job["standing"].clone())
    }

    /// Runs a script as another person, in their own clone, on the remote's newest `branch`.
    #[track_caller]
    pub(crate) fn elsewhere(&self, branch: &str, script: &str) -> Ran {
        self.ok(&format!(
            r#"test -e ~/other || git clone -q "$(git remote get-url origin)" ~/other; cd ~/other
            git fetch -q; git checkout -q -B {branch} origin/{branch}; {script}"#
        ))
    }

    /// The trajectory's records of a type, or of all that start so.
    pub(crate) fn records(&self, kind: &str) -> Vec<Value> {
        self.ok(&format!("grid-traj log --type {kind}")).jobs()
    }

    /// One field of the payload of each of those.
    pub(crate) fn told(&self, kind: &str, field: &str) -> Vec<Value> {
        self.records(kind).iter().map(|record| record["payload"][field].clone()).collect()
    }

    /// What a script prints when its stdout is a terminal.
    pub(crate) fn on_terminal(&self, script: &str) -> String {
        let pty = nix::pty::openpty(None, None).unwrap();
        let mut child = self
            .command(&format!("trap \"printf '\\\\0'\" EXIT; {script}"))
            .stdout(pty.slave)
            .spawn()
            .unwrap();
        // Other tests' children may have inherited the terminal, so its end of file may never come.
        let mut shown = Vec::new();
        let _ = BufReader::new(fs::File::from(pty.master)).read_until(0, &mut shown);
        assert!(child.wait().unwrap().success(), "{script} failed");
        String::from_utf8(shown).unwrap().replace(['\r', '\0'], "")
    }

    /// The live processes that have this station's HOME.
    pub(crate) fn processes(&self) -> Vec<u32> {
        processes::with_home(&self.home)
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        if self.root.join(".git/grid/sessions").exists() {
            self.sh("grid-spawn stop --all -c spawn.stop_grace=1s");
        }
        processes::expect_none(&self.home);
    }
}
