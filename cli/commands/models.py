"""mgmi models"""

from typing import Annotated

import typer

from mgmi.cli.render.output import print_table


def models(
    model: Annotated[str | None, typer.Argument(help="Show this model's settings.")] = None,
) -> None:
    """List the models, or one model's settings in both recipes."""
    from mgmi.model.registry import MODELS, model_class

    if model is None:
        print_table(["model", "what it is"], ((name, text) for name, (_, text) in MODELS.items()))
        return
    settings = model_class(model).settings_class
    recipes = [
        settings.recipe("fast", "events", "time"),
        settings.recipe("paper", "events", "time"),
    ]
    fast, paper = (settings.checked(values).model_dump() for values in recipes)
    print_table(
        ["setting", "fast", "paper", "meaning"],
        (
            [name, str(fast[name]), str(paper[name]), " ".join((field.description or "").split())]
            for name, field in settings.model_fields.items()
        ),
    )
