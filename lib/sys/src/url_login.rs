//! Finding the `user:password@` part of URLs, so that it can be hidden.
//!
//! A URL parser would hide less. It refuses what is not one valid URL, such as a sentence or a
//! database address with two hosts, and it returns a password re-encoded and not as it was written.

/// The password, exactly as written, in the first URL of an environment variable's value.
pub(crate) fn password(value: &str) -> Option<&str> {
    let (_, after_scheme) = value.split_once("://")?;
    let authority = after_scheme.split('/').next()?;
    let (login, _) = authority.rsplit_once('@')?;
    let (_, password) = login.split_once(':')?;
    Some(password)
}

/// Removes the user and password from each URL in the text. CI clones keep their token there.
pub fn remove_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or("").to_owned();
    for after_scheme in parts {
        let authority =
            after_scheme.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or("");
        let host_start = authority.rfind('@').map_or(0, |at| at + 1);
        clean.push_str("://");
        clean.push_str(&after_scheme[host_start..]);
    }
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_as_written_even_in_an_invalid_url() {
        assert_eq!(password("http://u:p@ss=;é@proxy:3128/"), Some("p@ss=;é"));
        assert_eq!(password("postgres://u:secret@a:5432,b:5432/db"), Some("secret"));
        assert_eq!(password("-Dproxy=http://u:secret@proxy"), Some("secret"));
        assert_eq!(password("https://user@host:8080/a:b@c"), None);
    }

    #[test]
    fn every_url_in_a_sentence_loses_its_login() {
        let text = "from 'https://token@a/x' to ssh://u:p@b, says me@c";
        assert_eq!(remove_logins(text), "from 'https://a/x' to ssh://b, says me@c");
    }
}
