//! Rules about tool calls, written `Tool` or `Tool(pattern)`.

use serde::{Deserialize, Serialize};

use super::{Approvals, Ruling};

/// What ends one command of a shell line, or begins another.
const JOINTS: &[char] = &[';', '&', '|', '\n', '(', ')', '`'];

const LEADS: &str =
    "if then elif else while until do { ! time exec command env nohup sudo xargs sh bash";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule(String);

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rule = Self(text.trim().into());
        let is_name = |c: char| c.is_alphanumeric() || "_-.*".contains(c);
        match rule.parts() {
            (tool, _) if !tool.is_empty() && tool.chars().all(is_name) => Ok(rule),
            _ => Err(format!(
                "{text:?} is no rule: write a tool's name, or one like \"Bash(git push*)\""
            )),
        }
    }
}

impl Rule {
    fn parts(&self) -> (&str, &str) {
        let split = self.0.strip_suffix(')').and_then(|open| open.split_once('('));
        split.map_or((&self.0, "*"), |(tool, pattern)| (tool.trim(), pattern.trim()))
    }

    fn fits(&self, tool: &str, subject: &str) -> bool {
        let (name, pattern) = self.parts();
        // Claude Code's own rules write a prefix so.
        let pattern =
            pattern.strip_suffix(":*").map_or(pattern.into(), |start| format!("{start}*"));
        fits(&name.to_lowercase(), &tool.to_lowercase()) && fits(&pattern, subject)
    }
}

/// A `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))
        })
        .is_some()
}

impl Approvals {
    /// What the settings say of a call, and by which rule. Nothing leaves it to the agent.
    pub fn judge(&self, tool: &str, subject: &str) -> Option<(Ruling, &str)> {
        let is_shell = tool.eq_ignore_ascii_case("bash");
        let spaced = |part: &str| part.split_whitespace().collect::<Vec<_>>().join(" ");
        let line = subject.replace("2>&1", "").replace("\\\n", " ");
        let commands = line.split(JOINTS).map(spaced).filter(|command| !command.is_empty());
        let parts: Vec<_> = if is_shell {
            commands.collect()
        } else {
            subject.split('\n').map(String::from).collect()
        };
        let first = |rules, texts: &[String]| first_fit(rules, tool, texts);
        let cores = parts.iter().filter(|_| is_shell).map(|part| core(part));
        let any: Vec<_> = parts.iter().cloned().chain(cores).chain([subject.into()]).collect();
        let allowing: Option<Vec<_>> =
            parts.chunks(1).map(|part| first(&self.allow, part)).collect();
        [
            (Ruling::Deny, first(&self.deny, &any)),
            (Ruling::Ask, first(&self.ask, &any)),
            (Ruling::Allow, allowing.and_then(|mut rules| rules.pop())),
        ]
        .into_iter()
        .find_map(|(ruling, rule)| Some((ruling, rule?)))
        .or(self.default.map(|ruling| (ruling, "approvals.default")))
    }

    /// Whether some call could be stopped.
    pub fn restricts(&self) -> bool {
        !(self.ask.is_empty() && self.deny.is_empty())
            || matches!(self.default, Some(Ruling::Ask | Ruling::Deny))
    }
}

/// A command without the keywords, assignments and wrappers before it.
fn core(command: &str) -> String {
    let is_lead = |word: &&str| {
        LEADS.split(' ').any(|lead| lead == *word) || word.starts_with('-') || word.contains('=')
    };
    let words = command.split(' ').map(|word| word.trim_matches(['\'', '"']));
    words.skip_while(is_lead).collect::<Vec<_>>().join(" ")
}

fn first_fit<'a>(rules: &'a [Rule], tool: &str, texts: &[String]) -> Option<&'a str> {
    rules.iter().find(|rule| texts.iter().any(|text| rule.fits(tool, text))).map(|rule| &*rule.0)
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
