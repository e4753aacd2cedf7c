//! The schema of `grid.toml`, with each key's meaning taken from the docs.

use std::collections::HashMap;

use grid_model::settings::Settings;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

pub(crate) fn schema(docs: &str) -> Schema {
    // Editors that complete TOML know this draft best. Inlined, each key can have its own meaning.
    let options = SchemaSettings::draft07().with(|options| options.inline_subschemas = true);
    let mut schema = options.into_generator().into_root_schema_for::<Settings>().to_value();
    let meanings = docs.lines().filter_map(key_and_meaning).collect();
    adapt_for_toml(&mut schema, "", &meanings);
    Schema::try_from(schema).unwrap_or_default()
}

/// The first and the last cell of a row in the docs' tables of settings.
fn key_and_meaning(line: &str) -> Option<(&str, &str)> {
    let (key, other_cells) = line.strip_prefix("| `")?.split_once('`')?;
    let (_, meaning) = other_cells.strip_suffix(" |")?.rsplit_once("| ")?;
    Some((key, meaning))
}

/// Takes the nulls out of the schema of the dotted `key` and of all below it, and adds their meanings.
fn adapt_for_toml(schema: &mut Value, key: &str, meanings: &HashMap<&str, &str>) {
    let Value::Object(schema) = schema else { return };
    // TOML has no null, and a table's defaults are those of its keys.
    if schema.get("default").is_some_and(|default| default.is_null() || default.is_object()) {
        schema.shift_remove("default");
    }
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some(meaning) = meanings.get(key) {
        schema.insert("description".into(), (*meaning).into());
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (name, inner) in properties {
            adapt_for_toml(inner, format!("{key}.{name}").trim_start_matches('.'), meanings);
        }
    }
    if let Some(items) = schema.get_mut("items")
        && items["type"] == "object"
    {
        adapt_for_toml(items, key, meanings);
    }
}
