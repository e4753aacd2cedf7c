//! The whole loop through the real tools, in a scratch repository, with a script as the agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use grid_model::Code;
use grid_sys::Env;

const SETTINGS: &str = r#"[[substation]]
name = "demo"

[agent]
command = ["sh", "agent.sh"]

[land]
verify = "grep -q Hello greeting"

[budget]
free_disk = "1MiB"
"#;

const AGENT: &str = r#"# The prompt arrives on stdin, and the last lines of stdout are the summary.
case $(cat) in
*"verify command failed"*) echo Hello >greeting ;;
*"Greet the user"*) echo Helo >greeting ;;
*) sed s/Hello/Goodbye/ greeting >farewell ;;
esac
echo Done.
"#;

const PREPARATION: &str = "git init -q --bare -b main ../remote.git; git init -q -b main
    git config user.name Demo; git config user.email demo@example.invalid
    git remote add origin ../remote.git; git add .; git commit -q -m Begin; git push -q origin main";

/// What is said, and the commands that show it.
const SCENES: [(&str, &[&str]); 4] = [
    (
        "Two beads, of which the second needs the first. The agent is a shell script.",
        &[
            "grid-beadw create --id demo-1 --title 'Greet the user' >/dev/null",
            "grid-beadw create --id demo-2 --title 'Say goodbye' --after demo-1 >/dev/null",
        ],
    ),
    (
        "The agent's first try fails the verify command, so it is sent back with the log.",
        &["grid-dispatch --drain >/dev/null"],
    ),
    (
        "grid never merges. A person does that: here with git, and on a forge in the pull request.",
        &[
            "git merge -q --squash origin/grid/demo-1 >/dev/null",
            "git commit -qm 'Greet the user' && git push -q origin main",
        ],
    ),
    (
        "grid sees the merge and closes the bead. The second starts from a base that holds the change.",
        &[
            "grid-dispatch --drain >/dev/null",
            "git --no-pager log --graph --oneline --decorate origin/grid/demo-2",
        ],
    ),
];

/// Runs the demo with the tools beside `exe`. Gives its folder if that is to be kept.
pub fn demo(exe: &Path, env: &Env, keeps: bool, say: impl Fn(&str)) -> Result<Option<PathBuf>> {
    let scratch = tempfile::Builder::new()
        .prefix("grid-demo-")
        .disable_cleanup(keeps)
        .tempdir()
        .context("cannot make a scratch folder")?;
    let root = scratch.path().join("demo");
    fs::create_dir(&root)?;
    let others = env.get("PATH").into_iter().flat_map(std::env::split_paths);
    let path = std::env::join_paths(exe.parent().map(PathBuf::from).into_iter().chain(others))?;
    let run = |line: &str| -> Result<()> {
        // None of the user's own settings, hooks or keys reach the demo.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", line]).current_dir(&root).env_clear().env("PATH", &path);
        shell.env("HOME", scratch.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        let status = shell
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status()
            .context("cannot run /bin/sh")?;
        if !status.success() {
            bail!(Code::StepFailed.error(format!("`{line}` failed ({status})")));
        }
        Ok(())
    };
    fs::write(root.join("grid.toml"), SETTINGS)?;
    fs::write(root.join("agent.sh"), AGENT)?;
    run(PREPARATION)?;
    for (words, lines) in SCENES {
        say(&format!("\n# {words}"));
        for line in lines {
            say(&format!("$ {}", line.trim_end_matches(" >/dev/null")));
            run(line)?;
        }
    }
    run("grid-reap --all --wait")?;
    Ok(keeps.then_some(root))
}
