//! Signing off the messages of commits.

use anyhow::Result;

use crate::repo::Repo;

impl Repo<'_> {
    /// The message with the user's sign-off, if `land.signoff` asks for that.
    pub fn signed_off(&self, message: &str) -> Result<String> {
        if !self.station.settings.land.signoff {
            return Ok(message.into());
        }
        Ok(with_trailer(message, &format!("Signed-off-by: {}", self.identity()?)))
    }
}

/// Adds a line to the message's last paragraph if that is of trailers, and else as a new one.
pub(crate) fn with_trailer(message: &str, trailer: &str) -> String {
    if message.lines().any(|line| line.trim_end() == trailer) {
        return message.into();
    }
    let message = message.trim_end();
    let is_trailer = |line: &str| line.split_once(": ").is_some_and(|(key, _)| !key.contains(' '));
    let has_trailers =
        message.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    format!("{message}{}{trailer}\n", if has_trailers { "\n" } else { "\n\n" })
}
