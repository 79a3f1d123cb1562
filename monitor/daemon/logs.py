"""The daemon's log: one JSON object a line, on standard error."""

import logging
import traceback

import msgspec

from monitor.export.rendering.json import rfc3339

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": rfc3339(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a record, so only its type and place are logged.
            frames = traceback.extract_tb(error.__traceback__)
            entry["error"] = type(error).__name__
            entry["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return msgspec.json.encode(entry, enc_hook=str).decode()


def log_as_json(quiet: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("monitor").setLevel(logging.WARNING if quiet else logging.INFO)
    # These repeat each retry and each skipped run, which the loop and the metrics report once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
