//! A remote that is a fork of the repository which gets the pull requests.

use super::kinds::ForgeKind;
use super::tables::Land;

/// The name of the remote as which a fork's upstream is fetched.
pub const UPSTREAM: &str = "grid-upstream";

#[derive(Debug, PartialEq)]
pub struct Fork {
    pub owner: String,
    /// The remote's URL, with the upstream's owner and name.
    pub upstream_url: String,
}

impl Land {
    /// The fork that a remote's URL names, if `land.repository` has another owner.
    pub fn fork(&self, url: &str) -> Option<Fork> {
        let has_pulls = !matches!(self.forge, Some(ForgeKind::None | ForgeKind::Command));
        let is_path = !url.contains(':') || url.starts_with(['/', '.']) || url.starts_with("file:");
        if !has_pulls || is_path {
            return None;
        }
        let (_, upstream_owner, upstream_name) = split(self.repository.as_deref()?)?;
        let (start, owner, _) = split(url)?;
        // In `https://host/name`, the host is no owner.
        if owner.eq_ignore_ascii_case(upstream_owner) || start.ends_with("//") {
            return None;
        }
        let ending = if url.trim_end_matches('/').ends_with(".git") { ".git" } else { "" };
        let upstream_url = format!("{start}{upstream_owner}/{upstream_name}{ending}");
        Some(Fork { owner: owner.into(), upstream_url })
    }
}

/// Splits `START OWNER/NAME[.git]`.
fn split(address: &str) -> Option<(&str, &str, &str)> {
    let address = address.trim_end_matches('/');
    let (rest, name) = address.strip_suffix(".git").unwrap_or(address).rsplit_once('/')?;
    let (start, owner) = rest.split_at(rest.rfind(['/', ':']).map_or(0, |at| at + 1));
    Some((start, owner, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_remote_of_another_owner_is_a_fork() {
        let land = Land { repository: Some("github.com/acme/app".into()), ..Land::default() };
        for (url, upstream) in [
            ("git@github.com:me/my-app.git", Some("git@github.com:acme/app.git")),
            ("https://t@github.com/me/app/", Some("https://t@github.com/acme/app")),
            ("https://github.com/Acme/old-name.git", None),
            ("https://mirror.test/app.git", None),
            ("/srv/git/app.git", None),
        ] {
            assert_eq!(land.fork(url).map(|fork| fork.upstream_url).as_deref(), upstream);
        }
    }
}
