//! Noise traces, rings, Grid's timings and NPKit's dumps.
#![no_main]

simgoal_fuzz::target!(
    &["a.txt"] => &[
        "run --pattern dissemination --ranks 4 --size 8 --noise-trace a.txt",
        "run --pattern allreduce --ranks 4 --size 1K --algo ring --rings a.txt",
        "grids --grid 4.4.4.4 --action wilson --ranks 2 --measured a.txt",
    ],
    &["gpu_clock_rate_rank_0", "gpu_events_rank_0_buf_0"] => &["validate --measured gpu_events_rank_0_buf_0"],
    &["cpu_clock_period_num_rank_0", "cpu_clock_period_den_rank_0", "cpu_events_rank_0_channel_0"]
        => &["validate --measured cpu_events_rank_0_channel_0"],
);
