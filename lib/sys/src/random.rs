//! Randomness for tokens and ids.

use grid_model::text;

/// Sixteen bytes from the system's random source, in hex.
pub fn random_hex() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random bytes: {error}"))?;
    Ok(text::hex(&bytes))
}
