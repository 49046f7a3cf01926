import click

from varilens.core.display import visible


@click.command("cache")
@click.option("--clear", is_flag=True, help="Delete every entry that is not in use.")
def command(clear: bool) -> None:
    """List or clear the cache of activations and sampled text."""
    from varilens.store import cache

    kept = [entry for entry in cache.entries() if not (clear and cache.remove(entry))]
    for entry in kept:
        click.echo(f"{entry.size / 1e6:10,.1f} MB  {visible(entry.about)}")
    total = sum(entry.size for entry in kept)
    click.echo(f"{total / 1e9:.2f} of {cache.capacity() / 1e9:g} GB in {cache.root()}")
