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
    let meanings = docs.lines().filter_map(|line| {
        let (key, rest) = line.strip_prefix("| `")?.split_once('`')?;
        Some((key, rest.strip_suffix(" |")?.rsplit_once("| ")?.1))
    });
    adapt(&mut schema, "", &meanings.collect());
    Schema::try_from(schema).unwrap_or_default()
}

fn adapt(schema: &mut Value, key: &str, meanings: &HashMap<&str, &str>) {
    let Value::Object(schema) = schema else { return };
    // TOML has no null, and a table's defaults are those of its keys.
    schema.retain(|word, value| word != "default" || !(value.is_null() || value.is_object()));
    for word in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(word) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some(meaning) = meanings.get(key) {
        schema.insert("description".into(), (*meaning).into());
    }
    if let Some(Value::Object(keys)) = schema.get_mut("properties") {
        for (name, inner) in keys {
            adapt(inner, format!("{key}.{name}").trim_start_matches('.'), meanings);
        }
    }
    if let Some(tables) = schema.get_mut("items").filter(|items| items["type"] == "object") {
        adapt(tables, key, meanings);
    }
}
