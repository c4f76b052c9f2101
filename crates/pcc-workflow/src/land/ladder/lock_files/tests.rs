//! Tests the union of lock files, which needs no tool. `tests/cli/lock_files` runs the tools.

use pcc_merge::syntax::file_kinds;

use super::formats::{self, Manifests};
use super::union::union;

/// Returns the union of three texts of the named file, beside this manifest unless it is empty.
fn union_of(file: &str, texts: [String; 3], manifest: &str) -> Result<String, String> {
    let (tool, _) = file_kinds::lock_tool(file.as_ref()).unwrap();
    let format = formats::of_tool(tool).unwrap();
    let mut manifests = Manifests::new();
    if !manifest.is_empty() {
        manifests.insert("".into(), manifest.to_owned());
    }
    union(format, &texts.map(|text| format.parse(&text).unwrap()), &manifests)
}

#[track_caller]
fn assert_refused(result: Result<String, String>, reason: &str) {
    assert!(result.as_ref().is_err_and(|found| found.contains(reason)), "{result:?}");
}

/// Splits `a=1.0.0 b=2.0.0>c` into each package's name, version and dependency.
fn packages(list: &str) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
    list.split(' ').map(|item| {
        let (name, rest) = item.split_once('=').unwrap();
        let mut parts = rest.split('>');
        (name, parts.next().unwrap(), parts.next())
    })
}

fn cargo(list: &str) -> String {
    let mut text = "# A comment.\nversion = 4\n".to_owned();
    let mut direct = String::new();
    for (name, version, dependency) in packages(list) {
        text +=
            &format!("\n[[package]]\nname = \"{name}\"\nversion = \"{version}\"\nsource = \"x\"\n");
        text.extend(dependency.map(|name| format!("dependencies = [\n \"{name}\",\n]\n")));
        direct += &format!(" \"{name}\",\n");
    }
    text + &format!(
        "\n[[package]]\nname = \"top\"\nversion = \"0.1.0\"\ndependencies = [\n{direct}]\n"
    )
}

fn uv(list: &str) -> String {
    let mut text = "version = 1\n".to_owned();
    let mut direct = String::new();
    let mut required = Vec::new();
    for (name, version, dependency) in packages(list) {
        text += &format!("\n[[package]]\nname = \"{name}\"\nversion = \"{version}\"\n");
        text.extend(
            dependency.map(|name| format!("dependencies = [\n    {{ name = \"{name}\" }},\n]\n")),
        );
        direct += &format!("    {{ name = \"{name}\" }},\n");
        required.push(format!("{{ name = \"{name}\", specifier = \">=1\" }}"));
    }
    let required = match &required[..] {
        [one] => one.clone(),
        several => format!("\n    {},\n", several.join(",\n    ")),
    };
    text + &format!(
        "\n[[package]]\nname = \"top\"\nsource = {{ virtual = \".\" }}\ndependencies = [\n{direct}]\n\n[package.metadata]\nrequires-dist = [{required}]\n"
    )
}

fn npm(list: &str) -> String {
    let mut file = serde_json::json!({ "lockfileVersion": 3 });
    for (name, version, dependency) in packages(list) {
        file["packages"][""]["dependencies"][name] = "^1".into();
        let entry = &mut file["packages"][format!("node_modules/{name}")];
        entry["version"] = version.into();
        if let Some(dependency) = dependency {
            entry["dependencies"][dependency] = "^1".into();
        }
    }
    format!("{file:#}\n")
}

fn yarn(list: &str) -> String {
    let mut text = "# yarn lockfile v1\n\n".to_owned();
    for (name, version, dependency) in packages(list) {
        text += &format!("\n{name}@^1:\n  version \"{version}\"\n");
        text.extend(dependency.map(|name| format!("  dependencies:\n    {name} \"^1\"\n")));
    }
    text
}

/// A lock file's name, a function that writes one, and a manifest that requires `a`, `b` and `c`.
type Sample = (&'static str, fn(&str) -> String, &'static str);

const PACKAGE_JSON: &str = r#"{ "dependencies": { "a": "^1", "b": "^1", "c": "^1" } }"#;
const SAMPLES: [Sample; 4] = [
    ("Cargo.lock", cargo, "package.name = 'top'\ndependencies = { a = '1', b = '1', c = '1' }"),
    ("uv.lock", uv, "project.dependencies = ['A >= 1', 'b[x]>=1; os_name == \"nt\"', 'c>=1']"),
    ("package-lock.json", npm, PACKAGE_JSON),
    ("yarn.lock", yarn, PACKAGE_JSON),
];

#[test]
fn additions_are_combined_in_the_tools_own_order_and_layout() {
    for (file, write, manifest) in SAMPLES {
        let [base, with_b, with_c] = ["a=1.0.0", "a=1.0.0 b=1.1.0>a", "a=1.0.0 c=1.2.0"].map(write);
        let wanted = Ok(write("a=1.0.0 b=1.1.0>a c=1.2.0"));
        assert_eq!(
            union_of(file, [base.clone(), with_b.clone(), with_c.clone()], manifest),
            wanted
        );
        assert_eq!(union_of(file, [base, with_c, with_b], ""), wanted);
    }
}

#[test]
fn a_union_that_the_files_do_not_prove_is_refused() {
    for (file, write, manifest) in SAMPLES {
        let ours = "a=1.0.0 b=1.0.0";
        for (theirs, reason) in [
            ("a=1.1.0 c=1.0.0", "changed or removed"),
            ("c=1.0.0", "changed or removed"),
            ("a=1.0.0 b=1.1.0 c=1.0.0", "added b in different forms"),
            ("a=1.0.0 b=2.0.0 c=1.0.0", "added b in different forms"),
            ("a=1.0.0 c=1.0.0>lost", "lost would not be locked"),
            ("a=1.0.0 d=1.0.0", "c would not be locked"),
        ] {
            assert_refused(union_of(file, ["a=1.0.0", ours, theirs].map(write), manifest), reason);
        }
        let texts = ["a=1.0.0", ours, "a=1.0.0 c=1.0.0"].map(write);
        assert_refused(
            union_of(file, texts, &manifest.replacen('1', "2", 1)),
            "a would not be locked",
        );
    }
}

#[test]
fn a_format_with_a_digest_of_the_manifest_has_no_union() {
    let texts = ["a=1.0.0", "a=1.0.0 b=1.0.0", "a=1.0.0 c=1.0.0"].map(cargo);
    assert_refused(union_of("poetry.lock", texts, ""), "digest");
}

#[test]
fn an_optional_peer_that_the_other_side_adds_is_left_to_npm() {
    let peer = r#""peerDependencies": { "c": "^2" }, "peerDependenciesMeta": { "c": { "optional": true } }"#;
    let ours = npm("a=1.0.0 b=1.1.0").replace(r#""1.1.0""#, &format!(r#""1.1.0", {peer}"#));
    let with =
        |theirs| union_of("package-lock.json", [npm("a=1.0.0"), ours.clone(), npm(theirs)], "");
    assert!(with("a=1.0.0 d=1.0.0").is_ok());
    assert_refused(with("a=1.0.0 c=1.0.0"), "c would not be locked");
}

#[test]
fn yarn_descriptors_that_both_sides_add_to_one_entry_share_it() {
    let classic = |heading: &str| format!("{heading}:\n  version \"1.2.0\"\n");
    let texts = ["a@^1", "a@^1, a@^1.1", "\"a@>= 1\", a@^1"].map(classic);
    assert_eq!(union_of("yarn.lock", texts, ""), Ok(classic("\"a@>= 1\", a@^1, a@^1.1")));

    let yaml = |key: &str| {
        format!("# A comment.\n\n__metadata:\n  version: 8\n\n\"{key}\":\n  version: 1.2.0\n")
    };
    let texts = ["@t/a@npm:^1", "@t/a@npm:^1, @t/a@npm:^1.1", "@t/a@npm:*, @t/a@npm:^1"].map(yaml);
    assert_eq!(
        union_of("yarn.lock", texts, ""),
        Ok(yaml("@t/a@npm:*, @t/a@npm:^1, @t/a@npm:^1.1"))
    );
}
