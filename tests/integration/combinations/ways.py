"""The table of ways to run. Each starts a trial's host and exporter, with the given settings."""


def assignments(settings):
    return [
        f"{name}={item}"
        for name, value in settings.items()
        for item in (value if isinstance(value, list) else [value])
    ]


def flags(settings):
    return [f"--{word}" for word in assignments(settings)]


def start_under_run(trial, settings):
    command = trial.language.command(False)
    trial.start_host([trial.programs.ringprof, "run", *flags(settings), "--", *command])


def start_embedded(trial, settings):
    command = trial.language.command(True)
    trial.times_requests = True
    trial.start_host([*command, *assignments(settings)], trial.language.embedded_env)


def run(trial, host, exporter):
    start_under_run(trial, host | exporter)


def embedded(trial, host, exporter):
    start_embedded(trial, host | exporter)


def start_sidecar(trial, settings, mode):
    folder = trial.harness.runtime_dir / "rings"
    folder.mkdir()
    folder.chmod(mode)
    trial.start_sidecar([trial.programs.exporter, "--dir", folder, *flags(settings)])
    return {"sidecar": folder}


def sidecar(trial, host, exporter):
    start_under_run(trial, host | start_sidecar(trial, exporter, 0o700))


def shared_sidecar(trial, host, exporter):
    """Others can write to the folder, so the exporter reads only files that the host sends it."""
    start_embedded(trial, host | start_sidecar(trial, exporter, 0o2770))


WAYS = [run, embedded, sidecar, shared_sidecar]
