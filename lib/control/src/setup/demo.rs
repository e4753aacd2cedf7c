//! A few beads through the real tools, in a scratch repository, with a script as the agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use grid_core::{Code, Env};

const TITLES: [&str; 3] = ["Greet the user", "Count the visitors", "Say goodbye"];

const SETTINGS: &str = r#"[[substation]]
name = "demo"

[agent]
command = ["sh", "agent.sh"]

[land]
verify = "ls notes/*.md"
"#;

const AGENT: &str = r#"# The prompt arrives on stdin, and the last lines of stdout are the summary.
mkdir -p notes
head -n 1 > "notes/$GRID_BEAD_ID.md"
echo "Wrote a note."
"#;

/// Runs the demo with the tools beside `exe`. Gives its folder if that is to be kept.
pub fn demo(exe: &Path, env: &Env, keeps: bool, say: impl Fn(&str)) -> Result<Option<PathBuf>> {
    let scratch = tempfile::Builder::new()
        .prefix("grid-demo-")
        .disable_cleanup(keeps)
        .tempdir()
        .context("cannot make a scratch folder")?;
    let root = scratch.path().join("demo");
    fs::create_dir(&root)?;
    let run = |line: &str, last: Option<&str>, shows: bool| -> Result<()> {
        let mut words = line.split(' ').chain(last);
        let name = words.next().unwrap_or(line);
        let program = Some(exe.with_file_name(name))
            .filter(|beside| name.starts_with("grid") && beside.exists())
            .or(env.which(name, &root));
        let mut command = Command::new(
            program.ok_or_else(|| Code::ProgramMissing.error(format!("{name} was not found")))?,
        );
        // None of the user's own settings, hooks or keys reach the demo.
        command
            .args(words)
            .current_dir(&root)
            .env_clear()
            .envs(env.get("PATH").map(|path| ("PATH", path)));
        command.env("HOME", scratch.path()).env("GIT_CONFIG_NOSYSTEM", "1").stdin(Stdio::null());
        command.stdout(if shows && name == "git" {
            std::io::stderr().into()
        } else {
            Stdio::null()
        });
        if shows {
            say(&format!(
                "\n$ {line}{}",
                last.map(|last| format!(" '{last}'")).unwrap_or_default()
            ));
        }
        let status = command.status().with_context(|| format!("cannot run {name}"))?;
        if !status.success() {
            bail!(Code::StepFailed.error(format!("`{line}` failed ({status})")));
        }
        Ok(())
    };
    say("A scratch repository, with the built-in ledger and a shell script as the agent.");
    fs::write(root.join("grid.toml"), SETTINGS)?;
    fs::write(root.join("agent.sh"), AGENT)?;
    let preparation = [
        "git init -q --bare -b main ../remote.git",
        "git init -q -b main",
        "git config user.name Demo",
        "git config user.email demo@example.invalid",
        "git remote add origin ../remote.git",
        "git add .",
        "git commit -q -m Begin",
        "git push -q origin main",
    ];
    preparation.iter().try_for_each(|line| run(line, None, false))?;
    TITLES.iter().try_for_each(|title| run("grid-beadw create --title", Some(title), true))?;
    run("grid-dispatch --drain", None, true)?;
    run("git --no-pager -C ../remote.git log --all --graph --oneline --decorate", None, true)?;
    run("grid-reap --all --wait", None, false)?;
    say("\nEach bead is a branch on the remote. On GitHub, each would also have a pull request.");
    Ok(keeps.then_some(root))
}
