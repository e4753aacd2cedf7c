//! Preparing a user's command for `sh`.

use std::io;
use std::process::{Command, Stdio};

/// `set -e` alone lets `a && b` and `! a` fail unnoticed, so this function is called after each
/// command. It does nothing after `set +e`, and leaves `$?` as it was.
const PRELUDE: &str =
    r#"set -e; grid_check() { case $- in *e*) [ "$1" = 0 ] || exit "$1" ;; esac; return "$1"; }; "#;

/// Makes a command fail when any of its lines does, or any program in a pipe.
pub fn failing_with_any_line(script: &str) -> io::Result<String> {
    let checked = with_lines_checked(script)?;
    let has_pipe = script.replace("||", "").contains('|');
    if has_pipe { with_pipes_checked(&checked) } else { Ok(checked) }
}

/// A pipe otherwise has the status of its last program, so `make test | tee log` would always pass.
fn with_pipes_checked(script: &str) -> io::Result<String> {
    let mut probe = Command::new("/bin/sh");
    probe.args(["-c", "set -o pipefail"]).stdin(Stdio::null()).stderr(Stdio::null());
    if probe.status()?.success() {
        return Ok(format!("set -o pipefail; {script}"));
    }
    // An older dash lacks the option. With `xpg_echo`, bash's `echo` reads backslashes as dash's does.
    Ok(format!("exec /bin/bash --posix -O xpg_echo -o pipefail -c {} sh", quoted(script)))
}

fn with_lines_checked(script: &str) -> io::Result<String> {
    if !script.trim().contains('\n') {
        return Ok(script.into());
    }
    let mut checked = PRELUDE.to_owned();
    let mut command = String::new();
    for line in script.lines() {
        command += line;
        command += "\n";
        if is_complete(&command)? {
            checked += &std::mem::take(&mut command);
            checked += "grid_check $?; ";
        }
    }
    // The shell reports what is wrong with any lines that are left.
    Ok(checked + &command)
}

/// Whether these lines end between two commands. An open quote, loop or here-document, and a line
/// that goes on, each swallow the closing brace.
fn is_complete(lines: &str) -> io::Result<bool> {
    let mut parse = Command::new("/bin/sh");
    parse
        .args(["-n", "-c", &format!("{{ :\n{lines}}}")])
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    Ok(parse.status()?.success())
}

/// The text as one word of a shell command.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str) -> (bool, String) {
        let script = failing_with_any_line(script).unwrap();
        let output = Command::new("/bin/sh").args(["-c", &script]).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn a_line_that_fails_ends_the_command() {
        for first in [
            "false",
            "false && true",
            "! true",
            "for n in 1; do\nfalse\ntrue\ndone",
            "(\nexit 3\n)",
        ] {
            assert_eq!(run(&format!("{first}\necho after")), (false, String::new()), "{first}");
        }
    }

    #[test]
    fn a_pipe_fails_when_any_of_its_programs_does() {
        assert_eq!(run("false | cat"), (false, String::new()));
        assert_eq!(run("false | cat\necho after"), (false, String::new()));
        assert_eq!(run("printf '%s\\n' \"it's\" | cat"), (true, "it's\n".into()));
        assert_eq!(run("set +o pipefail; yes | head -n 1"), (true, "y\n".into()));
    }

    #[test]
    fn a_command_that_spans_lines_is_left_whole() {
        for script in [
            "cat <<END\nx\nEND\n",
            "echo \\\nx\n\n# the end",
            "true &&\necho x |\ncat",
            "if false\nthen :\nelse echo x\nfi",
            "false || true\nprintf 'x\n'",
            "set +e\nfalse\n[ $? = 1 ] && echo x",
            "false; echo x",
        ] {
            assert_eq!(run(script), (true, "x\n".into()), "{script}");
        }
    }
}
