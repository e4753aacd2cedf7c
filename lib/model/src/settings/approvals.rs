//! Judging a tool call by the rules in `[approvals]`.

use std::slice;

use super::kinds::Ruling;
use super::rule::Rule;
use super::tables::Approvals;
use crate::text;

/// The characters that end one command of a shell line, or begin another.
const COMMAND_SEPARATORS: &[char] = &[';', '&', '|', '\n', '(', ')', '`'];

/// Shell keywords, and programs that run the command that follows them.
const WRAPPERS: &str =
    "if then elif else while until do { ! time exec command env nohup sudo xargs sh bash";

/// Claude Code's tools, beside `Bash`, that run a command line.
const OTHER_SHELLS: [&str; 2] = ["Monitor", "PowerShell"];

impl Approvals {
    /// What the settings say of a call, and by which rule. `None` leaves the call to the agent.
    ///
    /// A call has parts: the commands of a shell line, or the lines of any other subject. One part
    /// is enough to deny the call or to ask about it, but it is allowed only if every part is.
    pub fn judge(&self, tool: &str, subject: &str) -> Option<(Ruling, &str)> {
        let ruled = self.judge_by_rules(tool, subject);
        // A rule that stops a shell command stops it whichever tool runs it.
        if OTHER_SHELLS.contains(&tool) {
            match (self.judge_by_rules("Bash", subject), ruled) {
                (_, Some((Ruling::Deny, _))) => {}
                (stopped @ Some((Ruling::Deny | Ruling::Ask, _)), _) => return stopped,
                _ => {}
            }
        }
        ruled.or(self.default.map(|ruling| (ruling, "approvals.default")))
    }

    fn judge_by_rules(&self, tool: &str, subject: &str) -> Option<(Ruling, &str)> {
        let is_shell = tool.eq_ignore_ascii_case("bash") || OTHER_SHELLS.contains(&tool);
        let parts = if is_shell {
            shell_commands(subject)
        } else {
            subject.split('\n').map(String::from).collect()
        };
        // Rules that stop a call also see the whole subject, and each command without its wrappers.
        let mut all_forms = parts.clone();
        all_forms.push(subject.into());
        if is_shell {
            all_forms.extend(parts.iter().map(|command| without_wrappers(command)));
        }

        if let Some(rule) = first_match(&self.deny, tool, &all_forms) {
            return Some((Ruling::Deny, rule));
        }
        if let Some(rule) = first_match(&self.ask, tool, &all_forms) {
            return Some((Ruling::Ask, rule));
        }
        self.allows_all(tool, &parts).map(|rule| (Ruling::Allow, rule))
    }

    /// Whether some call could be stopped.
    pub fn restricts(&self) -> bool {
        !self.ask.is_empty()
            || !self.deny.is_empty()
            || matches!(self.default, Some(Ruling::Ask | Ruling::Deny))
    }

    /// The rule that allows the last part, if there are parts and each one is allowed.
    fn allows_all(&self, tool: &str, parts: &[String]) -> Option<&str> {
        let mut last_rule = None;
        for part in parts {
            last_rule = Some(first_match(&self.allow, tool, slice::from_ref(part))?);
        }
        last_rule
    }
}

/// The first rule that matches any of the subjects.
fn first_match<'a>(rules: &'a [Rule], tool: &str, subjects: &[String]) -> Option<&'a str> {
    let rule = rules.iter().find(|rule| subjects.iter().any(|subject| rule.matches(tool, subject)));
    rule.map(Rule::as_str)
}

/// The commands of a shell line, each with single blanks between its words.
fn shell_commands(line: &str) -> Vec<String> {
    // Neither the `&` of this redirection nor an escaped line break ends a command.
    let line = line.replace("2>&1", "").replace("\\\n", " ");
    line.split(COMMAND_SEPARATORS)
        .map(text::one_line)
        .filter(|command| !command.is_empty())
        .collect()
}

/// A command without its quotes, and without the wrappers, options and assignments before it.
fn without_wrappers(command: &str) -> String {
    let is_before_command = |word: &&str| {
        WRAPPERS.split(' ').any(|wrapper| wrapper == *word)
            || word.starts_with('-')
            || word.contains('=')
    };
    let words = command.split(' ').map(|word| word.trim_matches(['\'', '"']));
    words.skip_while(is_before_command).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::Ruling::{Allow, Ask, Deny};
    use super::*;

    #[test]
    fn any_command_of_a_line_can_stop_it_and_all_must_be_allowed() {
        let rules = r#"{"allow": ["Bash(git *)", "bash(make:*)", "Read"], "ask": ["Bash(git push*)", "mcp__*"], "deny": ["Bash(rm -rf *)", "*(*/.env)"]}"#;
        let rules: Approvals = serde_json::from_str(rules).unwrap();
        for (tool, subject, expected) in [
            ("bash", "git status && make test 2>&1", Some(Allow)),
            ("Bash", "git status; curl x", None),
            ("Bash", "git log $(curl x)", None),
            ("Bash", "cd a &&  git   push", Some(Ask)),
            ("Bash", "git push `rm -rf /`", Some(Deny)),
            ("Bash", "for d in a b; do rm -rf $d; done", Some(Deny)),
            ("Bash", "test -d x && { sudo -n rm \\\n -rf x; }", Some(Deny)),
            ("Bash", "GIT_TRACE=1 time sh -c 'git push'", Some(Ask)),
            ("Bash", "LD_PRELOAD=x make", None),
            ("apply_patch", "/a/.env\n/a/b", Some(Deny)),
            ("Read", "/a/.env", Some(Deny)),
            ("Read", "/a/(b)", Some(Allow)),
            ("mcp__db__drop", "", Some(Ask)),
            ("Bash", "", None),
        ] {
            assert_eq!(rules.judge(tool, subject).map(|(ruling, _)| ruling), expected, "{subject}");
        }
        assert!(
            ["", "git push", "Bash(x", "(x)"]
                .iter()
                .all(|bad| Rule::try_from(bad.to_string()).is_err())
        );
    }
}
