//! A cgroup that a node takes for its root, so that its kubelet manages nothing else.

use std::{
    fs, io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

const ROOT: &str = "/sys/fs/cgroup";

/// Its directory in each hierarchy, by that hierarchy's controllers. Version 2 has one, unnamed.
pub struct Cgroup(Vec<(String, PathBuf)>);

impl Cgroup {
    /// Takes its name from `namesake`.
    pub fn new(namesake: &Path) -> Result<Self> {
        let (root, name) = (Path::new(ROOT), namesake.file_name().context("no name")?);
        let mut cgroup = Self(Vec::new());
        if root.join("cgroup.controllers").exists() {
            // A child of our own would get no controllers while we are in its parent.
            cgroup.create("", root.join(name))?;
            return Ok(cgroup);
        }
        for line in fs::read_to_string("/proc/self/cgroup")?.lines() {
            let [_, controllers, ours] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            if controllers.is_empty() {
                continue;
            }
            let parent = PathBuf::from(mount_point(controllers) + ours);
            cgroup.create(controllers, parent.join(name))?;
            if controllers == "cpuset" {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(parent.join(name).join(file), fs::read(parent.join(file))?)?;
                }
            }
        }
        Ok(cgroup)
    }

    /// A script that joins it, makes it the root of a cgroup namespace, and runs its arguments.
    pub fn entry(&self) -> String {
        let join = |(_, dir): &(_, PathBuf)| format!("echo $$ > {}/cgroup.procs\n", dir.display());
        // In version 2, only a cgroup without processes can hand its controllers on.
        let step_aside = match &self.0[..] {
            [(unnamed, dir)] if unnamed.is_empty() => {
                format!("mkdir {0}/init; echo $$ > {0}/init/cgroup.procs; ", dir.display())
            }
            _ => String::new(),
        };
        let joins: String = self.0.iter().map(join).collect();
        format!(r#"{joins}exec unshare --cgroup sh -ec '{step_aside}exec "$@"' sh "$@""#)
    }

    /// Commands that show it as the root, inside new cgroup and mount namespaces.
    pub fn mounts(&self) -> Vec<String> {
        let mut commands = vec![format!("mount -t tmpfs tmpfs {ROOT}")];
        for (controllers, _) in &self.0 {
            let point = mount_point(controllers);
            commands.push(match controllers.as_str() {
                "" => format!("mount -t cgroup2 cgroup2 {ROOT}"),
                _ => format!("mkdir {point}; mount -t cgroup -o {controllers} cgroup {point}"),
            });
        }
        commands
    }

    fn create(&mut self, controllers: &str, dir: PathBuf) -> Result<()> {
        fs::create_dir(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        self.0.push((controllers.to_owned(), dir));
        Ok(())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // The node's processes take a moment to die. `wait_for` would give up after Ctrl-C.
        for _ in 0..200 {
            self.0.retain(|(_, dir)| remove(dir).is_err());
            if self.0.is_empty() {
                return;
            }
            thread::sleep(Duration::from_millis(50));
        }
        eprintln!("cannot remove these cgroups: {:?}", self.0);
    }
}

fn mount_point(controllers: &str) -> String {
    format!("{ROOT}/{}", controllers.trim_start_matches("name="))
}

fn remove(dir: &Path) -> io::Result<()> {
    let mut children = fs::read_dir(dir)?.flatten().map(|it| it.path()).filter(|it| it.is_dir());
    children.try_for_each(|child| remove(&child))?;
    fs::remove_dir(dir)
}
