//! What the tools really print and write, against the files in `schemas/`.

mod job;
mod mailbox;
mod settings;

use serde_json::Value;

struct Schema {
    all: boon::Schemas,
    published: boon::SchemaIndex,
    /// The same with no room for unknown fields, so that one which it lacks is noticed.
    closed: boon::SchemaIndex,
    source: Value,
}

impl Schema {
    fn named(name: &str) -> Self {
        let path = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
        let source: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let mut strict = source.clone();
        close(&mut strict, true);
        let (mut all, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.enable_format_assertions();
        let [published, closed] =
            [("urn:published", source.clone()), ("urn:closed", strict)].map(|(name, schema)| {
                compiler.add_resource(name, schema).unwrap();
                compiler.compile(name, &mut all).unwrap()
            });
        Self { all, published, closed, source }
    }

    fn accepts(&self, value: &Value) -> bool {
        self.all.validate(value, self.published).is_ok()
    }

    /// Expects it to be valid, and every field of it to be described.
    #[track_caller]
    fn describes(&self, value: &Value) {
        for schema in [self.published, self.closed] {
            if let Err(error) = self.all.validate(value, schema) {
                panic!("{value}\n{error:#}");
            }
        }
    }

    /// Expects a valid value to become invalid when a field is changed or, with `None`, removed.
    #[track_caller]
    fn rejects(&self, valid: &Value, pointer: &str, wrong: impl Into<Option<Value>>) {
        let (mut value, (parent, field)) = (valid.clone(), pointer.rsplit_once('/').unwrap());
        let fields = value.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        match wrong.into() {
            Some(wrong) => fields.insert(field.into(), wrong),
            None => fields.remove(field),
        };
        assert!(self.accepts(valid) && !self.accepts(&value), "{pointer} in {value}");
    }

    /// Expects a field that a later version adds to this object to pass.
    #[track_caller]
    fn is_open(&self, valid: &Value, pointer: &str) {
        let mut value = valid.clone();
        value.pointer_mut(pointer).unwrap()["from_a_later_version"] = 1.into();
        assert!(self.accepts(&value), "{value}");
        assert!(self.all.validate(&value, self.closed).is_err(), "{value}");
    }
}

/// `is_whole` where the schema describes a value by itself, and not as one of several parts.
fn close(schema: &mut Value, is_whole: bool) {
    let Value::Object(schema) = schema else { return };
    schema.retain(|word, value| word != "additionalProperties" || *value != true);
    for (word, inner) in schema.iter_mut() {
        match (word.as_str(), inner) {
            ("properties" | "$defs", Value::Object(named)) => {
                for one in named.values_mut() {
                    close(one, word == "properties");
                }
            }
            ("oneOf" | "anyOf", Value::Array(all)) => {
                for one in all {
                    close(one, false);
                }
            }
            ("items", inner) => close(inner, true),
            _ => {}
        }
    }
    if is_whole
        && ["$ref", "properties", "oneOf", "anyOf"].iter().any(|word| schema.contains_key(*word))
    {
        schema.insert("unevaluatedProperties".into(), false.into());
    }
}
