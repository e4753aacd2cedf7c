//! The addresses that a sandbox may reach.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A host and a port that something wants to reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name in lower case, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `HOST` or `HOST:PORT`, as a URL has it.
    pub fn parse(authority: &str, usual_port: u16) -> Option<Self> {
        let (host, port) = split(authority)?;
        if host.contains('*') {
            None
        } else {
            Some(Self { host, port: port.unwrap_or(usual_port) })
        }
    }

    /// Where a URL of `http` or `https` leads, and what follows the address in it.
    pub fn of_url(url: &str) -> Option<(Self, &str)> {
        let (rest, usual_port) = match url.split_once("://")? {
            ("https", rest) => (rest, 443),
            ("http", rest) => (rest, 80),
            _ => return None,
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        Some((Self::parse(authority.rsplit('@').next()?, usual_port)?, path))
    }

    /// Whether the name itself says that it is this machine.
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

/// This is the form that allows the address in `sandbox.allow`.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let has_usual_port = matches!(self.port, 80 | 443) && !self.is_loopback();
        let port = if has_usual_port { None } else { Some(self.port) };
        HostRule { host: self.host.clone(), port }.fmt(f)
    }
}

/// An entry of `sandbox.allow`: a host, in which one `*` stands for any text, and perhaps a port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    host: String,
    port: Option<u16>,
}

impl HostRule {
    /// A name without a port allows the web's two ports, and `*` allows any.
    pub fn allows(&self, address: &Address) -> bool {
        if address.is_loopback() {
            return self.loopback_port() == Some(address.port);
        }
        let has_host = match self.host.split_once('*') {
            Some((start, end)) => {
                address.host.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            }
            None => self.host == address.host,
        };
        let has_port = match self.port {
            Some(port) => port == address.port,
            None => self.host == "*" || matches!(address.port, 80 | 443),
        };
        has_host && has_port
    }

    pub fn is_pattern(&self) -> bool {
        self.host.contains('*')
    }

    /// The port of this machine that the rule opens, if it opens one.
    pub fn loopback_port(&self) -> Option<u16> {
        if is_loopback(&self.host) { self.port } else { None }
    }
}

impl From<Address> for HostRule {
    fn from(address: Address) -> Self {
        Self { host: address.host, port: Some(address.port) }
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let Some((host, port)) = split(written.trim()) else {
            let example = match Address::of_url(written.trim()) {
                Some((address, _)) => address.to_string(),
                None => "github.com".into(),
            };
            return Err(format!("{written:?} is no host; write one name alone, like {example:?}"));
        };
        if is_loopback(&host) && port.is_none() {
            return Err(format!("{written:?} needs a port, like \"localhost:5432\""));
        }
        Ok(Self { host, port })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        written.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]", self.host)?;
        } else {
            f.write_str(&self.host)?;
        }
        match self.port {
            Some(port) => write!(f, ":{port}"),
            None => Ok(()),
        }
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn split(authority: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (authority, None),
    };
    if let Some(bracketed) = host.strip_prefix('[') {
        return Some((bracketed.strip_suffix(']')?.parse::<IpAddr>().ok()?.to_string(), port));
    }
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let is_name = (1..=253).contains(&host.len())
        && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_*".contains(c))
        && host.matches('*').count() <= 1
        && !host.starts_with('.');
    if is_name { Some((host, port)) } else { None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_rule_allows_what_it_names_and_no_more() {
        for (rule, allowed, denied) in [
            ("Example.com", "EXAMPLE.com. example.com:80", "example.com:22 a.example.com"),
            ("*.example.com", "a.b.example.com", "example.com badexample.com"),
            ("db:5432", "db:5432", "db"),
            ("localhost:5432", "127.0.0.1:5432 [::1]:5432", "localhost:5433 db:5432"),
            ("*", "example.com:22 10.0.0.1", "localhost:22 127.0.0.2 [::1]"),
        ] {
            let rule: HostRule = rule.parse().unwrap();
            let allows = |address| rule.allows(&Address::parse(address, 443).unwrap());
            assert!(allowed.split(' ').all(allows), "{rule}");
            assert!(!denied.split(' ').any(allows), "{rule}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused_with_what_to_write() {
        for (written, advice) in [
            ("https://u@npm.example.com/x", "npm.example.com"),
            ("a.com, b.com", "one name alone"),
            (".example.com", "one name alone"),
            ("localhost", "localhost:5432"),
        ] {
            assert!(written.parse::<HostRule>().unwrap_err().contains(advice), "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_denied_address_is_allowed_by_the_words_that_name_it(
            text in r"(localhost|\[::1\]|\[2001:db8::1\]|[a-cA.*-]{1,6})(:(22|80|443))?"
        ) {
            if let Some(address) = Address::parse(&text, 443) {
                prop_assert!(address.to_string().parse::<HostRule>().unwrap().allows(&address));
            }
        }
    }
}
