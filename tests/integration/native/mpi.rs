//! The `mpi` backend, as real jobs on this host under MPICH and under Open MPI.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{QUICK_CALIBRATION, assert_calibrated, assert_relayed, folder, gpu};
use crate::support::{BINARY, Folder, Run, in_repository, program, quoted, required};

/// Debian's names for the launchers, each with what its library calls itself.
fn launchers() -> impl Iterator<Item = (PathBuf, &'static str)> {
    let both = [("mpiexec.mpich", "MPICH"), ("mpiexec.openmpi", "Open MPI")];
    both.into_iter().filter_map(|(launcher, library)| Some((program(launcher)?, library)))
}

fn job(launcher: &Path, ranks: u32, folder: &Folder, line: &str) -> Command {
    let mut command = Command::new(launcher);
    command.args(["-n", &ranks.to_string(), BINARY]).args(shlex::split(line).unwrap());
    command.current_dir(folder.path("")).envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        // Shared memory, and loopback for the launcher's own traffic.
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("UCX_TLS", "self,sm"),
        ("HYDRA_IFACE", "lo"),
    ]);
    command
}

fn run(launcher: &Path, ranks: u32, folder: &Folder, line: &str) -> Run {
    job(launcher, ranks, folder, line).output().unwrap().into()
}

#[test]
fn the_selftest_passes_on_three_ranks() {
    for (launcher, library) in launchers() {
        run(&launcher, 3, &folder(), "selftest --backend mpi --schedules 8")
            .prints(&[library, "8 schedules"]);
    }
}

#[test]
fn rank_0_alone_reads_and_reports() {
    for (launcher, _) in launchers() {
        let folder = folder();
        let line = "validate - --backend mpi --repetitions 5 --format json --report page.html";
        let mut command = job(&launcher, 2, &folder, line);
        command.stdin(std::fs::File::open(folder.path("relay.goal")).unwrap());
        assert_relayed(&Run::from(command.output().unwrap()).json());
        assert!(folder.read("page.html").contains("under the same launcher"));
    }
}

#[test]
fn sends_that_the_model_takes_for_eager_do_not_hang() {
    let rank = |own: u32| {
        format!(
            "rank {own} {{\na: send 4000000b to {0}\nb: recv 4000000b from {0}\nb requires a\n}}\n",
            1 - own
        )
    };
    let folder = folder().with("clash.goal", format!("num_ranks 2\n{}{}", rank(0), rank(1)));
    for (launcher, _) in launchers() {
        run(&launcher, 2, &folder, "validate clash.goal -S 4MiB --backend mpi --repetitions 2")
            .succeeds();
    }
}

#[test]
fn failures_end_the_job_with_their_status_and_are_said_once() {
    let folder = folder();
    for (launcher, _) in launchers() {
        for (ranks, input, status, message) in [
            (3, "relay.goal", 2, "the schedule has 2 ranks, and the MPI job has 3"),
            (2, "huge.goal", 2, "does not fit in memory"),
            (2, "stuck.goal", 1, "stuck.goal:2"),
            (2, "slow.goal --timeout 300ms", 1, "hung at rank 0, ponder"),
        ] {
            let failed = run(&launcher, ranks, &folder, &format!("validate {input} --backend mpi"))
                .exits(status, &[message]);
            assert_eq!(
                failed.stderr.lines().filter(|line| line.starts_with("error:")).count(),
                1,
                "{}",
                failed.stderr
            );
        }
    }
}

#[test]
fn a_missing_library_is_named() {
    let run = folder().run("validate relay.goal --backend mpi --mpi-library ./absent.so");
    run.exits(2, &["no MPI library was found", "absent.so"]);
}

#[test]
fn device_buffers_go_through_the_gpu_library() {
    let Some(double) = gpu::double() else { return };
    for (launcher, _) in launchers() {
        let folder = folder();
        let line = "selftest --backend mpi --device-buffers cuda --schedules 4";
        let output = job(&launcher, 2, &folder, line).env("LD_LIBRARY_PATH", double).output();
        Run::from(output.unwrap()).prints(&["device buffers", "4 schedules"]);
    }
}

#[test]
fn gpus_that_share_an_ordinal_keep_their_own_memory() {
    let Some(double) = gpu::double() else { return };
    // Each rank needs 4 MiB to send from and 4 to receive into: one fits in 12 MiB, and two do not.
    let rank = |own: u32| {
        format!("rank {own} {{\na: send 4194304b to {0}\nb: recv 4194304b from {0}\n}}\n", 1 - own)
    };
    let folder = folder().with("swap.goal", format!("num_ranks 2\n{}{}", rank(0), rank(1)));
    for (launcher, _) in launchers() {
        let line = "validate swap.goal --backend mpi --device-buffers cuda --repetitions 1";
        let mut command = job(&launcher, 2, &folder, line);
        command.env("LD_LIBRARY_PATH", double).env("GPU_DOUBLE_DEVICES", "1");
        command.env("GPU_DOUBLE_MEMORY", (12 << 20).to_string());
        Run::from(command.output().unwrap()).exits(2, &["does not fit in memory", "0000:00:00.0"]);
        Run::from(command.env("GPU_DOUBLE_FAULT", "gpu-per-task").output().unwrap()).succeeds();
    }
}

#[test]
fn a_self_test_of_one_rank_is_refused() {
    for (launcher, _) in launchers() {
        run(&launcher, 1, &folder(), "selftest --backend mpi").exits(2, &["no link to test"]);
    }
}

#[test]
fn a_task_of_srun_that_starts_alone_is_refused() {
    let Some(_) = program("mpiexec.mpich") else { return };
    let folder = folder().with("alone.goal", "num_ranks 1\nrank 0 {\na: calc 1000\n}\n");
    let mut command = folder.command("validate alone.goal --backend mpi --repetitions 1");
    command.env("UCX_TLS", "self,sm").env("SLURM_STEP_NUM_TASKS", "1");
    Run::from(command.output().unwrap()).succeeds();
    command.env("SLURM_STEP_NUM_TASKS", "4");
    Run::from(command.output().unwrap()).exits(2, &["started alone", "srun --mpi=list"]);
}

#[test]
fn crays_gpu_layer_is_loaded_before_the_library() {
    let folder = folder();
    let mut command = folder.command("selftest --backend mpi --mpi-library libabsent.so");
    // The loader then names each library that it looks for.
    command.env("LD_DEBUG", "libs").env_remove("MPICH_GPU_SUPPORT_ENABLED");
    assert!(!Run::from(command.output().unwrap()).stderr.contains("libmpi_gtl"));
    let searches =
        Run::from(command.env("MPICH_GPU_SUPPORT_ENABLED", "1").output().unwrap()).stderr;
    for layer in ["libmpi_gtl_cuda.so.0", "libmpi_gtl_hsa.so.0"] {
        assert!(searches.find(layer).unwrap() < searches.find("libabsent.so").unwrap());
    }
}

#[test]
fn a_calibration_writes_one_topology() {
    for (launcher, library) in launchers() {
        let folder = folder();
        let report =
            run(&launcher, 2, &folder, &format!("calibrate --backend mpi {QUICK_CALIBRATION}"))
                .json();
        assert_calibrated(&folder, &report, "G");
        assert!(folder.read("fitted.toml").contains(library));
    }
}

#[test]
fn four_hosts_behind_shaped_links_are_calibrated_and_predicted() {
    let is_root = std::fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0);
    let tools = program("mpiexec.openmpi").and(program("tc"));
    if tools.and(required("root, for network namespaces", is_root.then_some(()))).is_none() {
        return;
    }
    let (folder, cluster) = (Folder::new(), quoted(in_repository("tests/namespace_cluster")));
    let run = |line: &str| {
        let flags = "--backend mpi --repetitions 2 --warmup 1 --format json";
        folder.shell(&format!("{cluster}/run {BINARY} {line} {flags}")).json()
    };
    let fit = run(&format!("calibrate --topo {cluster}/cluster.toml --largest 4K --out m.toml"));
    assert!(fit["notes"][0].as_str().unwrap().contains("4 ranks on 4 hosts"), "{fit}");
    let incast = run("validate --topo m.toml --pattern gather --ranks 4 --size 1M");
    // However busy this machine is, three messages cannot pass one cable sooner, less its burst.
    let least_ns = (3.0 * 1_048_576.0 - 16_384.0) / 0.025;
    assert!(incast["points"][0]["measured_ns"].as_f64().unwrap() > least_ns, "{incast}");
}
