//! Keeping credentials out of the log. An agent that prints its environment prints its key.

use grid_sys::secrets::MASK;
use memchr::memmem;

pub(crate) struct Redactor {
    secrets: Vec<String>,
    /// The end of what has come so far, if a secret may start with it.
    held: Vec<u8>,
}

impl Redactor {
    pub(crate) fn new(mut secrets: Vec<String>) -> Self {
        // Hiding a short secret first would leave the rest of a longer one that contains it.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, held: Vec::new() }
    }

    /// Hides the secrets in a text that is there in full.
    pub(crate) fn whole(&mut self, text: &str) -> String {
        String::from_utf8_lossy(&[self.feed(text.as_bytes()), self.finish()].concat()).into()
    }

    /// Gives what is safe to pass on. The rest follows with later bytes, or from [`Self::finish`].
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend(bytes);
        for secret in &self.secrets {
            let found: Vec<_> = memmem::find_iter(&text, secret).collect();
            for at in found.into_iter().rev() {
                text.splice(at..at + secret.len(), MASK.bytes());
            }
        }
        let overlap = |secret: &String| {
            (1..secret.len()).rev().find(|length| text.ends_with(&secret.as_bytes()[..*length]))
        };
        let held = self.secrets.iter().filter_map(overlap).max().unwrap_or(0);
        self.held = text.split_off(text.len() - held);
        text
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_the_stream_is_cut() {
        let text = b"KEY=sk-sk-0123456789 and sk-0123456789, but not sk-0123";
        for size in 1..=text.len() {
            let mut redactor = Redactor::new(vec!["sk-0123456789".into()]);
            let mut passed: Vec<_> =
                text.chunks(size).flat_map(|chunk| redactor.feed(chunk)).collect();
            passed.extend(redactor.finish());
            assert_eq!(
                String::from_utf8(passed).unwrap(),
                "KEY=sk-[redacted] and [redacted], but not sk-0123"
            );
        }
    }
}
