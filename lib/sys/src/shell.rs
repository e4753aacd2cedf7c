//! Preparing a user's command for `sh`.

use std::io;
use std::process::{Command, Stdio};

/// `set -e` alone lets `a && b` and `! a` fail unnoticed, so this function is called after each
/// command. It does nothing after `set +e`, and leaves `$?` as it was.
const PRELUDE: &str =
    r#"set -e; grid_check() { case $- in *e*) [ "$1" = 0 ] || exit "$1" ;; esac; return "$1"; }; "#;

/// Makes a command of several lines fail as soon as one of its lines does.
pub fn failing_with_any_line(script: &str) -> io::Result<String> {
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
