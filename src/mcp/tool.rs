//! A tool: its name, what it is for, the type of its arguments, and the function that it calls.

use pcc_core::error::{Error, Result};
use rmcp::model::{JsonObject, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Caller;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It only reads this repository's state.
    Reads,
    /// It acts for the caller's own session, and changes no file.
    Session,
    /// It works on the host's files, and is not offered to a sandbox.
    Host,
}

type Call = Box<dyn Fn(&Caller, Value) -> Result<Value> + Send>;

pub struct Tool {
    pub name: &'static str,
    pub reach: Reach,
    description: &'static str,
    schema: fn() -> JsonObject,
    call: Call,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
pub struct Nothing {}

fn schema<A: JsonSchema>() -> JsonObject {
    // Some clients follow no references.
    let settings =
        schemars::generate::SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<A>()
        .as_object()
        .cloned()
        .unwrap_or_default();
    schema.retain(|key, _| ["type", "properties", "required"].contains(&&**key));
    schema.entry("properties").or_insert(json!({}))["repo_path"] = json!({ "type": "string", "description": "A folder of the repository, if not the current one" });
    schema
}

impl Tool {
    pub fn new<A: DeserializeOwned + JsonSchema + 'static, R: Serialize + 'static>(
        name: &'static str,
        reach: Reach,
        description: &'static str,
        call: fn(&Caller, A) -> Result<R>,
    ) -> Self {
        let call = move |caller: &Caller, arguments| {
            let misfit = |error| {
                Error::usage(format!("the arguments do not fit {name}: {error}"))
                    .hint("see its input schema")
            };
            call(caller, serde_json::from_value(arguments).map_err(misfit)?)
                .map(|report| json!(report))
        };
        Self { name, reach, description, schema: schema::<A>, call: Box::new(call) }
    }

    pub fn describe(&self) -> rmcp::model::Tool {
        rmcp::model::Tool::new(self.name, self.description, (self.schema)())
            .annotate(ToolAnnotations::new().read_only(self.reach == Reach::Reads))
    }

    pub fn call(&self, caller: &Caller, mut arguments: JsonObject) -> Result<Value> {
        // Models write null for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let repo_path = arguments.remove("repo_path");
        // Passing over it would act on another repository than the one that was meant.
        if let Some(given) = repo_path.as_ref().filter(|it| !it.is_string()) {
            return Err(
                Error::usage(format!("repo_path is {given}")).hint("give one folder, as text")
            );
        }
        let caller = caller.at(repo_path.as_ref().and_then(Value::as_str))?;
        (self.call)(&caller, Value::Object(arguments))
    }
}
