//! Noise traces, rings, Grid's timings and NPKit's dumps.
#![no_main]

simgoal_fuzz::target!(
    &["a.txt"] => &[
        "run --pattern dissemination --ranks 4 --size 8 --noise-trace a.txt",
        "topo show ../machine.toml --ranks 4 --rings a.txt",
        // Rows of another action are read and left out, which spares the fit.
        "grids --grid 4.4.4.4 --action staggered --ranks 2 --topo ../machine.toml --measured a.txt",
    ],
    &["gpu_clock_rate_rank_0", "gpu_events_rank_0_buf_0"] => &["validate --measured gpu_events_rank_0_buf_0"],
    &["cpu_clock_period_num_rank_0", "cpu_clock_period_den_rank_0", "cpu_events_rank_0_channel_0"]
        => &["validate --measured cpu_events_rank_0_channel_0"],
);
