//! The reference files that come from the types and the docs: `schemas/` and `man/`.

mod doc_pages;
mod job;
mod markdown;
mod settings;
mod tool_page;
mod tools;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use grid_mailbox::{Answer, Approval, JournalEvent, OpenOperation, Request};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

/// Each file's path from the root of a checkout, and what it should hold.
pub fn files(root: &Path) -> Result<Vec<(String, String)>> {
    let read = |path: &str| fs::read_to_string(root.join(path)).context(path.to_owned());
    let request = SchemaSettings::draft2020_12().into_generator();
    let schemas = [
        ("job", written::<job::Job>()),
        ("mailbox-request", request.into_root_schema_for::<Request>()),
        ("mailbox-result", written::<StoredFile<Answer>>()),
        ("mailbox-operation", written::<StoredFile<OpenOperation>>()),
        ("mailbox-approval", written::<StoredFile<Approval>>()),
        ("mailbox-event", written::<JournalEvent>()),
        ("grid.toml", settings::schema(&read("docs/reference/settings.md")?)),
    ];
    let tools = tools::commands();
    let mut files = vec![
        ("man/grid.7".into(), doc_pages::overview(&tools, read)?),
        ("man/grid.toml.5".into(), doc_pages::settings(read)?),
    ];
    for tool in &tools {
        files.push((format!("man/{}.1", tool.get_name()), tool_page::render(tool)));
    }
    for (name, mut schema) in schemas {
        schema.insert("title".into(), name.into());
        let text = serde_json::to_string_pretty(&schema)? + "\n";
        files.push((format!("schemas/{name}.schema.json"), text));
    }
    Ok(files)
}

/// The schema of what grid writes. It stays open to the keys that later versions add.
fn written<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}

/// Lets every field but these be absent, which is not the same as null.
fn optional_but(required: &[&str]) -> impl Fn(&mut Schema) {
    move |schema| {
        schema.insert("required".into(), required.into());
    }
}

// The shape of a state file: the store adds the version to the value. Only its schema is used.
#[derive(JsonSchema)]
struct StoredFile<T> {
    #[serde(rename = "v")]
    _version: Version,
    #[serde(flatten)]
    _content: T,
}

/// The `v` of every record and file.
enum Version {}

grid_model::schema!(Version, { "const": 1 });

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_files_are_current() {
        let root = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
        for (path, text) in super::files(root).unwrap() {
            let committed = std::fs::read_to_string(root.join(&path)).unwrap_or_default();
            assert!(committed == text, "run `make reference`: {path} is stale");
        }
    }
}
