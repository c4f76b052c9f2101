//! `git pcc templates`, which manages sandbox templates.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Context, Error, Result};
use pcc_core::lossy_path;
use pcc_core::terminal::escape_line;
use pcc_repo::project::Project;
use pcc_run::templates::{self, ListedTemplate, Template};
use serde_json::json;

use super::Exit;
use super::args::{CreateArgs, TemplatesCommand};
use super::output::{self, BOLD, DIM, GOOD, Output, paint};
use super::table::{self, or_dash, plain};

pub fn templates(dir: &Path, command: TemplatesCommand, out: Output) -> Result<ExitCode> {
    match command {
        TemplatesCommand::List => list(Project::around(dir)?.as_ref(), out),
        TemplatesCommand::Suggest => return suggest(&Project::open(dir)?, out),
        TemplatesCommand::Show { name } | TemplatesCommand::Export { name, output: None } => {
            let template = templates::find(&name)?;
            out.result(&template, || to_clean_toml(&template));
        }
        TemplatesCommand::Export { name, output: Some(file) } => {
            let text = templates::find(&name)?.to_toml();
            let written = std::fs::File::create_new(&file)
                .and_then(|mut created| created.write_all(text.as_bytes()));
            written
                .on_path("create", &file)
                .map_err(|error| error.hint("give --output a file that is not there yet"))?;
            out.result(&json!({ "name": name, "file": lossy_path(&file) }), || {
                format!("Wrote {}\n", escape_line(&lossy_path(&file)))
            });
        }
        TemplatesCommand::Create(args) => save(&template_from_flags(&args)?, args.force, out)?,
        TemplatesCommand::Import { file, name, force } => {
            let template = templates::read(&file)?;
            if name.is_none() && template.name == "-" {
                return Err(
                    Error::usage("that template has no name").hint("give it one with --name")
                );
            }
            save(&Template { name: name.unwrap_or(template.name), ..template }, force, out)?;
        }
        TemplatesCommand::Delete { name } => {
            let backup = lossy_path(&templates::delete(&name)?);
            out.result(&json!({ "name": name, "kept_at": backup }), || {
                format!(
                    "Deleted {name}; `git pcc templates import {}` brings it back\n",
                    output::quoted(&backup)
                )
            });
        }
    }
    Ok(Exit::when(true))
}

/// Returns a template as TOML that is safe for a terminal. TOML itself escapes most control characters, but not all.
fn to_clean_toml(template: &Template) -> String {
    template.to_toml().lines().map(|text| output::spelled_out(text) + "\n").collect()
}

fn list(project: Option<&Project>, out: Output) {
    let (all, problems) = templates::list();
    let best = project.and_then(|project| templates::suggest(project).into_iter().next());
    let cells = |ListedTemplate { template, built_in }: &ListedTemplate| {
        let source = match best.as_ref().filter(|best| best.name == template.name) {
            Some(_) => (GOOD, "suggested".to_owned()),
            None => (DIM, if *built_in { "built in" } else { "yours" }.to_owned()),
        };
        [
            (BOLD, template.name.clone()),
            source,
            or_dash(template.image.clone()),
            plain(&template.description),
        ]
    };
    out.result(&json!({ "templates": all, "suggested": best }), || {
        table::render(["NAME", "", "IMAGE", "DESCRIPTION"], all.iter().map(cells).collect())
    });
    for problem in &problems {
        output::warn(&problem.with_next_step());
    }
}

fn suggest(project: &Project, out: Output) -> Result<ExitCode> {
    let all = templates::suggest(project);
    out.result(&json!({ "suggestions": all }), || {
        all.iter()
            .map(|suggestion| {
                format!(
                    "{}  {}\n",
                    escape_line(&suggestion.name),
                    paint(DIM, format!("for {}", escape_line(&suggestion.because)))
                )
            })
            .collect()
    });
    if all.is_empty() {
        out.advise("No template fits. Make one with `git pcc templates create`.");
    }
    Ok(Exit::when(!all.is_empty()))
}

fn template_from_flags(args: &CreateArgs) -> Result<Template> {
    let mut template = args.from.as_deref().map(templates::find).transpose()?.unwrap_or_default();
    template.setup.extend(args.setup.clone());
    template.finish.extend(args.finish.clone());
    template.inputs.extend(args.input.clone());
    template.allow_hosts.extend(args.allow_host.clone());
    template.env.extend(args.env.clone());
    Ok(Template {
        name: args.name.clone(),
        description: args.description.clone().unwrap_or(template.description),
        image: args.image.clone().or(template.image),
        // The template is for one of the user's projects, and must not be suggested for every one of that language.
        detect: Vec::new(),
        mentions: None,
        ..template
    })
}

/// Saves a template and shows all of it, since an imported one may allow hosts that the user should see.
fn save(template: &Template, replace: bool, out: Output) -> Result<()> {
    let file = lossy_path(&templates::save(template, replace)?);
    out.result(&json!({ "template": template, "file": file }), || {
        format!("{}\nSaved in {}\n", to_clean_toml(template), escape_line(&file))
    });
    Ok(())
}
