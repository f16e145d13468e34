"""Takes out of a call what the live engine does not run."""

from table import FIELDS


def without_batch_only_features(call):
    def reduced(method, **options):
        options.pop("skip", None)
        if options.get("by") == "text" or isinstance(options.get("by"), list):
            options |= {"by": "by", "ascending": True}
        if method.endswith("stats"):
            options["stats"] = [field for field in FIELDS if field != "prod"]
        return call(method.replace("prod", "sum").replace("age", "index"), **options)

    return reduced
