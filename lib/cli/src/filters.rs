//! The options with which `grid-dispatch` and `grid-ready` choose among the beads.

use grid_station::Invocation;
use serde_json::json;

#[derive(clap::Args)]
pub struct Filters {
    /// Take only beads that have one of these labels
    #[arg(long, value_name = "LABEL", value_delimiter = ',')]
    label: Vec<String>,
    /// Take only beads of these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
}

impl Filters {
    /// They are overrides of settings, so every tool that this one runs has them too.
    pub fn applied_to(&self, invocation: &Invocation) -> Invocation {
        let mut invocation = invocation.clone();
        for (key, words) in [("labels", &self.label), ("types", &self.types)] {
            if !words.is_empty() {
                invocation.overrides.push(format!("dispatch.{key}={}", json!(words)));
            }
        }
        invocation
    }
}
