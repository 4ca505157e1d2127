"""The windows of a policy, smallest first."""

SECONDS = {
    "perMin": 60,
    "per10Min": 600,
    "perHour": 3600,
    "perDay": 86_400,
    "perWeek": 604_800,
    "perMonth": 2_592_000,
}
