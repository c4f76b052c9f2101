//! Takes a small project of Maven and one of Gradle from `init` to a landed task.

use std::fs;
use std::path::Path;

use super::commit_files;
use super::ecosystems::init_and_work;
use crate::support::http::{Response, Server};
use crate::support::{World, needs};

/// Debian's Java libraries, in the layout of a Maven repository.
const REPOSITORY: &str = "/usr/share/maven-repo";

/// Names a plugin at the version that Debian has. Its other folders only point to that one.
fn plugin(name: &str) -> String {
    let folder = Path::new(REPOSITORY).join("org/apache/maven/plugins").join(name);
    let versions = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let numbers = |version: &String| {
        version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>()
    };
    let version = versions.max_by_key(numbers).unwrap();
    format!("<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>")
}

#[test]
fn maven() {
    let world = or_leave_out!(World::on("native"));
    leave_out_unless!(needs::from_setup("maven", || Path::new(REPOSITORY)
        .join("junit/junit/4.x")
        .exists()));
    let registry =
        Server::start(|request| match fs::read(format!("{REPOSITORY}{}", request.path)) {
            Ok(body) => Response { status: 200, headers: Vec::new(), body },
            Err(_) => Response::new(404, "text/plain", "not found"),
        });

    let plugins =
        ["compiler", "resources", "surefire"].map(|name| plugin(&format!("maven-{name}-plugin")));
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>shop</artifactId>
        <version>1</version><properties><maven.compiler.release>11</maven.compiler.release></properties>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
        <version>4.x</version></dependency></dependencies>
        <build><plugins>{}</plugins></build></project>",
        plugins.concat()
    );
    let settings = format!(
        "<settings><mirrors><mirror><id>local</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors></settings>",
        registry.url()
    );
    let test = "src/test/java/ShopTest.java";
    commit_files(
        &world,
        &[
            ("pom.xml", &pom),
            (".mvn/settings.xml", &settings),
            (".mvn/maven.config", "--settings=.mvn/settings.xml\n"),
            (test, "public class ShopTest { @org.junit.Test public void passes() {} }"),
            (".gitignore", "target\n"),
        ],
    );
    init_and_work(&world, &["--allow-host", &registry.address()], test, "broken");
}

#[test]
fn gradle() {
    let mut world = or_leave_out!(World::on("native"));
    let folder = needs::project_file("target/test-tools/gradle");
    leave_out_unless!(needs::from_setup("gradle", || folder.join("bin/gradle").exists()));
    world.git(&["config", "pcc.sandbox.share", folder.to_str().unwrap()]);
    world.set("PATH", format!("{}/bin:{}/bin", world.root.display(), folder.display()));
    let source = "src/main/java/Shop.java";
    commit_files(
        &world,
        &[
            ("build.gradle", "plugins { id 'java' }"),
            (source, "class Shop {}"),
            (".gitignore", "build\n.gradle\n"),
        ],
    );
    init_and_work(&world, &[], source, "broken");
}
