//! The CustomResourceDefinition.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
    ValidationRule,
};
use kube_core::CustomResourceExt;
use serde_json::json;

use super::HTTP01Proxy;

/// The limit on a list or map that has none of its own.
const MAX_ENTRIES: i64 = 64;
/// The limit on a string that has none of its own. A label's key can have 317 characters.
const MAX_LENGTH: i64 = 512;

pub fn definition() -> CustomResourceDefinition {
    let mut definition = HTTP01Proxy::crd();
    let schemas = definition.spec.versions.iter_mut().flat_map(|version| &mut version.schema);
    for schema in schemas.flat_map(|schema| &mut schema.open_api_v3_schema) {
        if let Some(spec) = schema.properties.as_mut().and_then(|parts| parts.get_mut("spec")) {
            add_limits(spec);
            spec.default = Some(JSON(json!({"mode": "DefaultDeployment"})));
        }
        schema.required = None;
        let message = "there is one HTTP01Proxy, and its name must be 'default'";
        add_rule(schema, "self.metadata.name == 'default'", message);
    }
    definition
}

/// Limits every list, map and string, including those inside Kubernetes' own types.
fn add_limits(schema: &mut JSONSchemaProps) {
    let is_text = schema.type_.as_deref() == Some("string") && schema.enum_.is_none();
    if is_text || schema.x_kubernetes_int_or_string == Some(true) {
        schema.max_length.get_or_insert(MAX_LENGTH);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        schema.max_items.get_or_insert(MAX_ENTRIES);
        add_limits(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        schema.max_properties.get_or_insert(MAX_ENTRIES);
        add_limits(value);
        // OpenAPI cannot limit a map's keys.
        let message = format!("a key may have at most {MAX_LENGTH} characters");
        add_rule(schema, &format!("self.all(key, size(key) <= {MAX_LENGTH})"), &message);
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(add_limits);
}

fn add_rule(schema: &mut JSONSchemaProps, rule: &str, message: &str) {
    let rule =
        ValidationRule { rule: rule.into(), message: Some(message.into()), ..Default::default() };
    schema.x_kubernetes_validations.get_or_insert_default().push(rule);
}
