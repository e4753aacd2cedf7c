//! `grid demo`: the whole loop through the real tools, in a scratch repository, with a script as
//! the agent.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use grid_cli::Tool;
use grid_model::Code;
use grid_station::Invocation;

const SETTINGS: &str = r#"[[substation]]
name = "demo"

[agent]
command = ["sh", "agent.sh"]

[land]
verify = "test ! -e greeting || grep -q Hello greeting"

[stack]
depth = 10

[budget]
free_disk = "1MiB"
"#;

const AGENT: &str = r#"# The prompt arrives on stdin, and the last lines of stdout are the summary.
case $(cat) in
*"verify command failed"*) echo Hello >greeting ;;
*"Greet the user"*) echo Helo >greeting ;;
*Shout*) tr a-z A-Z <greeting >shout ;;
*) sed s/Hello/Goodbye/ greeting >farewell ;;
esac
echo Done.
"#;

const PREPARATION: &str = "git init -q --bare -b main ../remote.git; git init -q -b main
    git config user.name Demo; git config user.email demo@example.invalid
    git remote add origin ../remote.git; git add .; git commit -q -m Begin; git push -q origin main";

/// A part of the demo: what is said, and the commands that show it.
struct Scene {
    comment: &'static str,
    commands: &'static [&'static str],
}

const SCENES: [Scene; 5] = [
    Scene {
        comment: "Three beads, of which two need the first. The agent is a shell script.",
        commands: &[
            "grid-beadw create --id demo-1 --title 'Greet the user' >/dev/null",
            "grid-beadw create --id demo-2 --title 'Say goodbye' --after demo-1 >/dev/null",
            "grid-beadw create --id demo-3 --title 'Shout' --after demo-1 >/dev/null",
        ],
    },
    Scene {
        comment: "The agent's first try fails the verify command, so it is sent back with the log.\n\
                  # The other two are then stacked on its branch, and wait for no merge.",
        commands: &["grid-dispatch --drain >/dev/null"],
    },
    Scene {
        comment: "All three have been tested together. This is the order in which to merge them.",
        commands: &["grid-stack rehearse"],
    },
    Scene {
        comment: "grid never merges. A person does that: here with git, and on a forge in the pull request.",
        commands: &[
            "git merge -q --squash origin/grid/demo-1 >/dev/null",
            "git commit -qm 'Greet the user' && git push -q origin main",
        ],
    },
    Scene {
        comment: "grid sees the merge and closes the bead. The others follow it, with no agent and no force.",
        commands: &[
            "grid-dispatch --drain >/dev/null",
            "git --no-pager diff --stat origin/main...origin/grid/demo-2",
        ],
    },
];

/// Runs the demo with the tools that are beside this program.
pub(crate) fn run(tool: &Tool, keep_repository: bool) -> Result<()> {
    let scratch = tempfile::Builder::new()
        .prefix("grid-demo-")
        .disable_cleanup(keep_repository)
        .tempdir()
        .context("cannot make a scratch folder")?;
    let root = scratch.path().join("demo");
    fs::create_dir(&root)?;
    fs::write(root.join("grid.toml"), SETTINGS)?;
    fs::write(root.join("agent.sh"), AGENT)?;

    let shell =
        DemoShell { dir: &root, home: scratch.path(), path: search_path(&tool.invocation)? };
    shell.run(PREPARATION)?;
    for scene in SCENES {
        tool.say_plainly(&format!("\n# {}", scene.comment));
        for command in scene.commands {
            tool.say_plainly(&format!("$ {}", command.trim_end_matches(" >/dev/null")));
            shell.run(command)?;
        }
    }
    shell.run("grid-reap --all --wait")?;
    if keep_repository {
        tool.say(&format!("the repository is kept in {}", root.display()));
    }
    Ok(())
}

/// The user's PATH, with this program's folder in front.
fn search_path(invocation: &Invocation) -> Result<OsString> {
    let own_folder = invocation.exe.parent().map(PathBuf::from);
    let others = invocation.env.get("PATH").into_iter().flat_map(std::env::split_paths);
    Ok(std::env::join_paths(own_folder.into_iter().chain(others))?)
}

/// A shell that none of the user's own settings, hooks or keys reach.
struct DemoShell<'a> {
    dir: &'a Path,
    home: &'a Path,
    path: OsString,
}

impl DemoShell<'_> {
    fn run(&self, script: &str) -> Result<()> {
        let status = Command::new("/bin/sh")
            .args(["-ec", script])
            .current_dir(self.dir)
            .env_clear()
            .env("PATH", &self.path)
            .env("HOME", self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status()
            .context("cannot run /bin/sh")?;
        if !status.success() {
            bail!(Code::StepFailed.error(format!("`{script}` failed ({status})")));
        }
        Ok(())
    }
}
