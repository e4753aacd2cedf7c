//! What a remote's URL says of where a repository is.

use std::fmt;

use grid_sys::Env;

/// A repository on some host, as a remote's URL names it.
#[derive(Debug, PartialEq)]
pub(crate) struct Address {
    host: String,
    pub(crate) path: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let (authority, path, is_web) = match url.split_once("://") {
            Some((scheme, rest)) => rest
                .split_once('/')
                .map(|(authority, path)| (authority, path, scheme.starts_with("http")))?,
            None => url.split_once(':').map(|(authority, path)| (authority, path, false))?,
        };
        let host = authority.rsplit('@').next()?.to_lowercase();
        // The port of ssh says nothing about the port of the API.
        let host = if is_web { &host } else { host.split(':').next()? };
        let host =
            if matches!(host, "ssh.github.com" | "www.github.com") { "github.com" } else { host };
        let path = path.trim_matches('/').trim_end_matches(".git");
        let is_host = host.starts_with(char::is_alphanumeric) && !host.contains('/');
        (is_host && path.split('/').count() == 2)
            .then(|| Self { host: host.into(), path: path.into() })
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

/// Splits a URL into the same without its `user:password`, and that part as it was written.
pub(crate) fn without_login(url: &str) -> (String, Option<&str>) {
    let split = || {
        let (scheme, rest) = url.split_once("://")?;
        let at = rest.split('/').next()?.rfind('@')?;
        Some((format!("{scheme}://{}", &rest[at + 1..]), Some(&rest[..at])))
    };
    split().unwrap_or_else(|| (url.into(), None))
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
            "ssh://git@ssh.github.com:443/o/r.git",
        ] {
            assert_eq!(Address::parse(url).unwrap().to_string(), "github.com/o/r");
        }
    }

    #[test]
    fn paths_and_other_hosts_are_not_github() {
        for url in [
            "/srv/o/r.git",
            "../o/r",
            "file:///o/r",
            "./a:o/r",
            "https://github.com.example.test/o/r",
        ] {
            assert!(
                !Address::parse(url).is_some_and(|address| address.is_github(&Env::default())),
                "{url}"
            );
        }
    }
}
