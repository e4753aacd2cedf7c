//! What a remote's URL says of where a repository is.

use std::fmt;

use gix_url::{Scheme, Url};
use grid_sys::Env;

/// A repository on some host, as a remote's URL names it.
#[derive(Debug, PartialEq)]
pub(crate) struct Address {
    /// The host in lower case, with the port if a web URL gives one.
    host: String,
    /// `OWNER/NAME`.
    pub(crate) path: String,
}

impl Address {
    /// Reads a URL, or git's short form for ssh, `[USER@]HOST:PATH`. A local path has no address,
    /// and neither has a URL whose path is not `OWNER/NAME`.
    pub(crate) fn parse(remote: &str) -> Option<Self> {
        let url = parse_behind_helper(remote)?;
        let mut host = url.host()?.to_lowercase();
        // The port of ssh says nothing about the port of the API.
        if is_web(&url)
            && let Some(port) = url.port
        {
            host = format!("{host}:{port}");
        }
        if matches!(host.as_str(), "ssh.github.com" | "www.github.com") {
            host = "github.com".into();
        }
        let path = str::from_utf8(&url.path).ok()?.trim_matches('/').trim_end_matches(".git");
        // The host is passed to gh, which must not take it for an option.
        if !host.starts_with(char::is_alphanumeric) || path.split('/').count() != 2 {
            return None;
        }
        Some(Self { host, path: path.into() })
    }

    pub(crate) fn is_github(&self, env: &Env) -> bool {
        self.host == "github.com"
            || self.host.ends_with(".ghe.com")
            || env.get("GH_HOST").is_some_and(|host| *host == *self.host)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)
    }
}

/// Parses a remote. For `HELPER::URL`, which names a remote helper, the result is that URL.
fn parse_behind_helper(remote: &str) -> Option<Url> {
    let url = gix_url::parse(remote).ok()?;
    if matches!(url.scheme, Scheme::Helper(_)) && remote.contains("://") {
        return gix_url::parse(str::from_utf8(&url.path).ok()?).ok();
    }
    Some(url)
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme, Scheme::Http | Scheme::Https)
}

/// Parses an http(s) URL.
pub(crate) fn parse_web_url(text: &str) -> Option<Url> {
    gix_url::parse(text).ok().filter(is_web)
}

/// The remote as it was written, without its `user:password@`.
///
/// This cuts the text and does not parse it, so that the login also goes from a URL that a parser
/// would refuse or misread, such as one with a `#` in its password.
pub(crate) fn without_login(remote: &str) -> String {
    let Some((scheme, rest)) = remote.split_once("://") else { return remote.into() };
    let authority = rest.split('/').next().unwrap_or(rest);
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => remote.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_the_repository_without_credentials() {
        for url in [
            "https://github.com/o/r",
            "https://x-access-token:secret@GitHub.com/o/r.git/",
            "git@github.com:o/r.git",
            "github.com:/o/r",
            "helper::https://github.com/o/r",
            "persistent-https://github.com/o/r",
            "git+ssh://git@github.com/o/r",
            "ssh://git@ssh.github.com:443/o/r.git",
        ] {
            assert_eq!(Address::parse(url).unwrap().to_string(), "github.com/o/r");
        }
    }

    #[test]
    fn the_port_of_a_web_remote_is_kept_as_it_is_written() {
        for host in ["git.test:8443", "git.test:443"] {
            let address = Address::parse(&format!("https://{host}/o/r")).unwrap();
            assert_eq!(address.to_string(), format!("{host}/o/r"));
        }
    }

    #[test]
    fn paths_and_other_hosts_are_not_github() {
        for url in [
            "/srv/o/r.git",
            "../o/r",
            "file:///o/r",
            "./a:o/r",
            "github.com/o:r",
            "https://github.com.example.test/o/r",
        ] {
            assert!(
                !Address::parse(url).is_some_and(|address| address.is_github(&Env::default())),
                "{url}"
            );
        }
    }

    #[test]
    fn only_the_login_is_taken_out_of_a_remote() {
        for (remote, expected) in [
            ("https://me:p@ss@Git.test:443/o/r.git", "https://Git.test:443/o/r.git"),
            ("helper::https://token@git.test/o/r", "helper::https://git.test/o/r"),
            ("git@git.test:o/r.git", "git@git.test:o/r.git"),
            ("file:///srv/a b@c/r", "file:///srv/a b@c/r"),
            ("https://me:p#ss@git.test/o/r", "https://git.test/o/r"),
            ("https://me:1#ss@git.test/o/r", "https://git.test/o/r"),
        ] {
            assert_eq!(without_login(remote), expected, "{remote}");
        }
    }
}
