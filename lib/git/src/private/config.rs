//! The part of git's configuration that a sandbox gets. It has no login, and needs no key.

use grid_sys::url_login::remove_logins;

use crate::config::Config;

/// The sections that say how the repository is laid out, and how a person likes to work in it.
const SECTIONS: &str = "core extensions user author committer init remote branch submodule filter \
    merge diff index pull rebase rerere apply commit i18n log status blame alias hook hooks safe lfs";

/// A key is left out if it ends in one of these.
const LEFT_OUT: &str = ".sshcommand .askpass .gitproxy .proxy .fsmonitor .editor .pager .template \
    .templatedir .signingkey .refstorage .worktreeconfig .storage token password secret";

/// Commits are signed outside, and nothing may start in the background.
///
/// A file's owner and group can have other numbers inside than the index has for them. If git
/// compared those, it would take every file for changed, and store each one again.
const OVERRIDES: &str = "[core]\nbare = false\nlogAllRefUpdates = true\nsplitIndex = false\n\
    checkStat = minimal\n\
    [commit]\ngpgSign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

/// The text of the private repository's configuration.
pub(super) fn for_repository(config: &Config) -> String {
    text_of(config, SECTIONS) + OVERRIDES
}

/// The text of `~/.gitconfig`, for the repositories that tests make.
pub(super) fn for_home(config: &Config) -> String {
    text_of(config, "user init")
}

fn text_of(config: &Config, sections: &str) -> String {
    let mut text = String::new();
    for (key, value) in config.under("") {
        let Some((start, name)) = key.rsplit_once('.') else { continue };
        let (section, subsection) = start.split_once('.').unwrap_or((start, ""));
        if !sections.split_whitespace().any(|listed| listed == section)
            || LEFT_OUT.split_whitespace().any(|ending| key.ends_with(ending))
        {
            continue;
        }
        if subsection.is_empty() {
            text += &format!("[{section}]\n");
        } else {
            text += &format!("[{section} {}]\n", quoted(subsection));
        }
        text += &format!("{name} = {}\n", quoted(value));
    }
    text
}

fn quoted(text: &str) -> String {
    let escaped =
        remove_logins(text).replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    format!("\"{escaped}\"")
}
