//! The well-known forms of token, and private keys.

use std::collections::BTreeSet;

pub(super) const PRIVATE_KEY_START: &str = "-----BEGIN ";

/// A line of a key is at least this long, unless it is the last.
const SHORTEST_KEY_LINE: usize = 40;

/// Words that mark a token as one from a manual.
const PLACEHOLDERS: [&str; 4] = ["example", "xxxxxx", "placeholder", "your"];

/// A kind of token: a prefix that its issuer has chosen, and then random characters.
pub(super) struct Form {
    pub(super) description: &'static str,
    /// Separated by blanks.
    pub(super) prefixes: &'static str,
    /// The characters that may follow the prefix, beside letters and digits.
    punctuation: &'static str,
    shortest: usize,
    longest: usize,
}

/// A form with at least so many random characters.
const fn from(
    shortest: usize,
    prefixes: &'static str,
    punctuation: &'static str,
    description: &'static str,
) -> Form {
    Form { description, prefixes, punctuation, shortest, longest: usize::MAX }
}

pub(super) const TOKENS: &[Form] = &[
    Form { longest: 16, ..from(16, "AKIA ASIA", "", "an AWS access key") },
    Form { longest: 35, ..from(35, "AIza", "-_", "a Google API key") },
    from(28, "GOCSPX-", "-_", "a Google client secret"),
    from(50, "ya29.", "-_", "a Google access token"),
    from(36, "ghp_ gho_ ghu_ ghs_ ghr_", "", "a GitHub token"),
    from(50, "github_pat_", "_", "a GitHub token"),
    from(20, "glpat- gldt- glrt-", "-_", "a GitLab token"),
    from(32, "sk-ant-", "-_", "an Anthropic key"),
    from(32, "sk-proj- sk-svcacct- sk-admin-", "-_", "an OpenAI key"),
    from(32, "sk- sk-or-v1- gsk_ xai- pplx-", "", "a model provider's key"),
    from(34, "hf_", "", "a Hugging Face token"),
    from(24, "xoxb- xoxp- xoxa- xoxs- xapp-", "-", "a Slack token"),
    from(40, "hooks.slack.com/services/", "/", "a Slack webhook"),
    from(24, "sk_live_ rk_live_", "", "a Stripe key"),
    from(36, "npm_", "", "an npm token"),
    from(50, "pypi-AgE", "-_", "a PyPI token"),
    from(48, "rubygems_", "", "a RubyGems key"),
    from(27, "dckr_pat_", "-_", "a Docker Hub token"),
    from(64, "dop_v1_ doo_v1_", "", "a DigitalOcean token"),
    from(32, "shpat_ shpss_", "", "a Shopify token"),
    from(40, "lin_api_", "", "a Linear key"),
    from(80, "hvs.", "-_", "a Vault token"),
    Form { longest: 66, ..from(66, "SG.", "-_.", "a SendGrid key") },
    from(58, "AGE-SECRET-KEY-1", "", "a private key"),
];

impl Form {
    /// The length of the token with which `text` starts, if it starts with one.
    pub(super) fn token_length(&self, before: &[u8], text: &[u8], prefix: usize) -> Option<usize> {
        let is_part =
            |byte: &u8| byte.is_ascii_alphanumeric() || self.punctuation.as_bytes().contains(byte);
        let follows_escape = before.ends_with(b"\\n") || before.ends_with(b"\\t");
        if before.last().is_some_and(u8::is_ascii_alphanumeric) && !follows_escape {
            return None;
        }
        let length = text[prefix..].iter().take_while(|byte| is_part(byte)).count();
        let is_token = (self.shortest..=self.longest).contains(&length)
            && is_random(&text[prefix..][..length]);
        if is_token { Some(prefix + length) } else { None }
    }
}

/// Whether the characters could have been drawn at random, unlike a name or a placeholder.
fn is_random(characters: &[u8]) -> bool {
    let lowercase = String::from_utf8_lossy(characters).to_lowercase();
    characters.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        && BTreeSet::from_iter(characters).len() > 3
        && !PLACEHOLDERS.iter().any(|word| lowercase.contains(word))
}

pub(super) struct PrivateKey<'a> {
    /// Up to the end of the key's closing line, or else of the text.
    pub(super) length: usize,
    /// A line that tells this key from others.
    pub(super) line: &'a [u8],
}

/// The private key with which `text` starts. Code that only names a key's first line has none.
pub(super) fn private_key(text: &[u8]) -> Option<PrivateKey<'_>> {
    let after_dashes = |start: usize| Some(start + find(&text[start..], b"-----")? + 5);
    let body_start = after_dashes(PRIVATE_KEY_START.len())?;
    find(&text[..body_start.min(60)], b"PRIVATE KEY")?;
    let body_end = find(&text[body_start..], b"-----").map_or(text.len(), |at| body_start + at);
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let runs = text[body_start..body_end].split(|byte| !is_base64(byte));
    let lines = runs.filter(|run| run.len() >= SHORTEST_KEY_LINE && is_random(run));
    // Every key of some kinds has the same first line.
    let line = lines.take(2).last()?;
    let length = after_dashes(text.len().min(body_end + 5)).unwrap_or(text.len());
    Some(PrivateKey { length, line })
}

fn find(text: &[u8], wanted: &[u8]) -> Option<usize> {
    memchr::memmem::find(text, wanted)
}
