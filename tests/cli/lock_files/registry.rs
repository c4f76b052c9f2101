//! A registry on loopback, which serves the same packages to Cargo, to Python's and Node's tools, and to Go.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};

use crate::support::http::{Request, Response, Server};

/// Writes an archive of the named kind to stdout, from pairs of a file's name and its text.
const ARCHIVE: &str = r#"
import gzip, io, sys, tarfile, zipfile
kind, *files = sys.argv[1:]
out = io.BytesIO()
with zipfile.ZipFile(out, "w") if kind == "zip" else tarfile.open(fileobj=out, mode="w") as archive:
    for name, text in zip(files[::2], files[1::2]):
        if kind == "zip":
            archive.writestr(zipfile.ZipInfo(name), text)
        else:
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
sys.stdout.buffer.write(out.getvalue() if kind == "zip" else gzip.compress(out.getvalue(), mtime=0))
"#;

/// A requirement, which tests write as `name`, `name>=1.1.0` or `name>=1.0.0<1.2.0`.
#[derive(Clone, Copy)]
pub struct Requirement {
    pub name: &'static str,
    pub lowest: &'static str,
    pub below: &'static str,
}

impl Requirement {
    pub fn list(text: &'static str) -> Vec<Self> {
        let parse = |item: &'static str| {
            let (rest, below) = item.split_once('<').unwrap_or((item, "2.0.0"));
            let (name, lowest) = rest.split_once(">=").unwrap_or((rest, "1.0.0"));
            Self { name, lowest, below }
        };
        text.split_whitespace().map(parse).collect()
    }

    pub fn range(&self, separator: &str) -> String {
        format!(">={}{separator}<{}", self.lowest, self.below)
    }
}

pub fn npm_dependencies(requirements: &[Requirement]) -> Value {
    requirements.iter().map(|it| (it.name, it.range(" "))).collect()
}

pub fn go_mod(name: &str, requirements: &[Requirement]) -> String {
    let lines =
        requirements.iter().map(|it| format!("\texample.test/{} v{}\n", it.name, it.lowest));
    format!("module example.test/{name}\n\ngo 1.16\n\nrequire (\n{})\n", lines.collect::<String>())
}

pub fn go_source(name: &str, requirements: &[Requirement]) -> String {
    let lines = requirements.iter().map(|it| format!("\nimport _ \"example.test/{}\"\n", it.name));
    format!("package {name}\n{}", lines.collect::<String>())
}

#[derive(Clone)]
struct Release {
    name: &'static str,
    version: &'static str,
    requirements: Vec<Requirement>,
}

pub struct Registry {
    pub server: Server,
    releases: Arc<Mutex<Vec<Release>>>,
}

impl Registry {
    pub fn start() -> Self {
        let releases = Arc::<Mutex<Vec<Release>>>::default();
        let served = releases.clone();
        let server = Server::start(move |request| {
            let releases = served.lock().unwrap().clone();
            answer(request, &releases)
                .unwrap_or_else(|| Response::new(404, "text/plain", "not found"))
        });
        Self { server, releases }
    }

    /// Publishes releases, each written as `name version requirements`. A name has at least four letters.
    pub fn publish(&self, releases: &[&'static str]) {
        for release in releases {
            let mut words = release.splitn(3, ' ');
            self.releases.lock().unwrap().push(Release {
                name: words.next().unwrap(),
                version: words.next().unwrap(),
                requirements: Requirement::list(words.next().unwrap_or_default()),
            });
        }
    }
}

fn answer(request: &Request, releases: &[Release]) -> Option<Response> {
    let url = format!("http://{}", request.headers["host"]);
    let named = |name: &str| {
        let found: Vec<_> = releases.iter().filter(|release| release.name == name).collect();
        if found.is_empty() { None } else { Some(found) }
    };
    let release = |name, version| named(name)?.into_iter().find(|it| it.version == version);
    let text = |text: String| Response::new(200, "text/plain", text);

    Some(match request.path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
        ["cargo", "config.json"] => text(json!({ "dl": format!("{url}/crates") }).to_string()),
        ["cargo", _, _, name] => text(named(name)?.into_iter().map(cargo_index_line).collect()),
        ["python", name] => Response::new(
            200,
            "text/html",
            named(name)?.into_iter().map(wheel_link).collect::<String>(),
        ),
        ["wheels", name, version, file] if file.ends_with(".metadata") => {
            text(wheel_metadata(release(name, version)?))
        }
        ["wheels", name, version, _] => binary(wheel(release(name, version)?)),
        ["crates", name, version, "download"] => binary(crate_archive(release(name, version)?)),
        ["npm", name] => Response::new(200, "application/json", npm_document(&named(name)?, &url)),
        ["npm", name, "-", file] => {
            binary(npm_archive(release(name, file.strip_suffix(".tgz")?.rsplit_once('-')?.1)?))
        }
        ["go", _, name, "@v", file] => {
            let (version, kind) = file.strip_prefix('v')?.rsplit_once('.')?;
            go_file(release(name, version)?, kind)
        }
        _ => return None,
    })
}

fn binary(body: Vec<u8>) -> Response {
    Response { status: 200, headers: Vec::new(), body }
}

fn archive(arguments: &[&str]) -> Vec<u8> {
    static ARCHIVES: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let pack = || {
        let output =
            Command::new("python3").args(["-c", ARCHIVE]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    ARCHIVES.lock().unwrap().entry(arguments.join("\0")).or_insert_with(pack).clone()
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn crate_archive(Release { name, version, .. }: &Release) -> Vec<u8> {
    let manifest = format!("[package]\nname = '{name}'\nversion = '{version}'\n");
    let folder = format!("{name}-{version}");
    archive(&[
        "tgz",
        &format!("{folder}/Cargo.toml"),
        &manifest,
        &format!("{folder}/src/lib.rs"),
        "",
    ])
}

fn wheel(release: &Release) -> Vec<u8> {
    let folder = format!("{}-{}.dist-info", release.name, release.version);
    let [metadata, wheel, record] =
        ["METADATA", "WHEEL", "RECORD"].map(|file| format!("{folder}/{file}"));
    let description = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n";
    archive(&["zip", &metadata, &wheel_metadata(release), &wheel, description, &record, ""])
}

fn cargo_index_line(release: &Release) -> String {
    let dependency = |it: &Requirement| json!({ "name": it.name, "req": it.range(", "), "features": [], "optional": false, "default_features": true });
    let deps: Vec<_> = release.requirements.iter().map(dependency).collect();
    let line = json!({ "name": release.name, "vers": release.version, "deps": deps, "cksum": sha256(&crate_archive(release)), "features": {} });
    format!("{line}\n")
}

fn wheel_link(release @ Release { name, version, .. }: &Release) -> String {
    let file = format!("{name}-{version}-py3-none-any.whl");
    let hash = sha256(&wheel(release));
    format!(
        "<a href=\"/wheels/{name}/{version}/{file}#sha256={hash}\" data-core-metadata=\"true\">{file}</a>\n"
    )
}

fn wheel_metadata(Release { name, version, requirements }: &Release) -> String {
    let lines =
        requirements.iter().map(|it| format!("Requires-Dist: {}{}\n", it.name, it.range(",")));
    format!(
        "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{}",
        lines.collect::<String>()
    )
}

/// Every package has an install script, which tells the registry that it has run.
fn npm_manifest(Release { name, version, requirements }: &Release) -> Value {
    let scripts = json!({ "postinstall": "curl \"$npm_config_registry/script-has-run\" || true" });
    json!({ "name": name, "version": version, "dependencies": npm_dependencies(requirements), "scripts": scripts })
}

fn npm_archive(release: &Release) -> Vec<u8> {
    archive(&["tgz", "package/package.json", &npm_manifest(release).to_string()])
}

fn npm_document(releases: &[&Release], url: &str) -> Value {
    let newest = releases.last().unwrap();
    let mut document = json!({ "name": newest.name, "dist-tags": { "latest": newest.version } });
    for release @ Release { name, version, .. } in releases {
        let digest = BASE64_STANDARD.encode(Sha512::digest(npm_archive(release)));
        let entry = &mut document["versions"][version];
        *entry = npm_manifest(release);
        entry["dist"] = json!({
            "tarball": format!("{url}/npm/{name}/-/{name}-{version}.tgz"),
            "integrity": format!("sha512-{digest}"),
        });
    }
    document
}

fn go_file(Release { name, version, requirements }: &Release, kind: &str) -> Response {
    let folder = format!("example.test/{name}@v{version}");
    match kind {
        "info" => {
            Response::new(200, "application/json", json!({ "Version": format!("v{version}") }))
        }
        "mod" => Response::new(200, "text/plain", go_mod(name, requirements)),
        _ => binary(archive(&[
            "zip",
            &format!("{folder}/go.mod"),
            &go_mod(name, requirements),
            &format!("{folder}/code.go"),
            &go_source(name, requirements),
        ])),
    }
}
