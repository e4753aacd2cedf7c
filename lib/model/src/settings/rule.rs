//! A rule about tool calls, written `Tool` or `Tool(pattern)`.

use serde::{Deserialize, Serialize};

use crate::text::glob_matches;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule(String);

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rule = Self(text.trim().into());
        let (tool, _) = rule.tool_and_pattern();
        let is_allowed = |c: char| c.is_alphanumeric() || "_-.*".contains(c);
        if tool.is_empty() || !tool.chars().all(is_allowed) {
            return Err(format!(
                "{text:?} is no rule: write a tool's name, or one like \"Bash(git push*)\""
            ));
        }
        Ok(rule)
    }
}

impl Rule {
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the rule covers a call of `tool` on `subject`. The case of a tool's name is ignored.
    pub(super) fn matches(&self, tool: &str, subject: &str) -> bool {
        let (tool_pattern, pattern) = self.tool_and_pattern();
        if !glob_matches(&tool_pattern.to_lowercase(), &tool.to_lowercase()) {
            return false;
        }
        // Claude Code's own rules write a prefix as `prefix:*`.
        match pattern.strip_suffix(":*") {
            Some(prefix) => glob_matches(&format!("{prefix}*"), subject),
            None => glob_matches(pattern, subject),
        }
    }

    fn tool_and_pattern(&self) -> (&str, &str) {
        match self.0.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((tool, pattern)) => (tool.trim(), pattern.trim()),
            None => (&self.0, "*"),
        }
    }
}
