"""Window functions, and the ways of asking for the latest row of each key."""

from queries.generator import scalars
from queries.generator.aggregates import aggregate
from queries.generator.core import with_cte
from queries.generator.model import Expr, Group, Type, commas

GROUP = Group()

OFFSET_BOUNDS = [
    "BETWEEN 1 PRECEDING AND CURRENT ROW",
    "BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "BETWEEN 2 PRECEDING AND 1 PRECEDING",
    "BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
]
OPEN_BOUNDS = ["UNBOUNDED PRECEDING", "BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"]
EXCLUSIONS = ["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]


def partition(b, columns):
    keys = b.some(columns, 1, b.pick(1, 1, 2))
    return f"PARTITION BY {commas(keys)} " if b.chance(0.8) else ""


def peer_function(b, columns):
    """A call that treats tied rows alike, so that its order need not be total."""
    start = partition(b, columns)
    ordered = f"{start}ORDER BY {scalars.ordering(b.random, b.some(columns, 1, 2))}"
    by_number = f"{start}ORDER BY {scalars.ordering(b.random, [scalars.column(b.random, columns, Type.INT)])}"
    exclusion = b.pick(*EXCLUSIONS)
    window = b.pick(
        start,
        ordered,
        f"{ordered} RANGE {b.pick(*OPEN_BOUNDS)}{exclusion}",
        f"{ordered} GROUPS {b.pick(*OFFSET_BOUNDS)}{exclusion}",
        f"{by_number} RANGE {b.pick(*OFFSET_BOUNDS)}{exclusion}",
    )
    if b.chance(0.6):
        return aggregate(b.random, columns, over=f"({window})")
    return b.pick(
        Expr(f"{b.pick('rank', 'dense_rank')}() OVER ({ordered})", Type.INT),
        Expr(f"round({b.pick('percent_rank', 'cume_dist')}() OVER ({ordered})::numeric, 2)", Type.NUMERIC),
    )


def positional_function(b, columns, window):
    x = scalars.column(b.random, columns)
    default = scalars.literal(b.random, x.type)
    return b.pick(
        Expr(f"{b.pick('row_number()', 'ntile(3)')} OVER {window}", Type.INT),
        Expr(f"{b.pick('lead', 'lag')}({x}) OVER {window}", x.type),
        Expr(f"{b.pick('lead', 'lag')}({x}, {b.pick(1, 2, -1)}, {default}) OVER {window}", x.type),
        Expr(f"{b.pick(f'first_value({x})', f'last_value({x})', f'nth_value({x}, 2)')} OVER {window}", x.type),
        aggregate(b.random, columns, over=window),
    )


@GROUP.operator(3)
def windows_with_ties(b):
    source = b.source()
    calls = [peer_function(b, source.columns) for _ in range(b.pick(1, 1, 2))]
    return b.select(b.some(source.columns, 1, 3) + calls, f"FROM {source}{b.maybe_where(source.columns)}", source.rows)


@GROUP.operator(3)
def window_by_position(b):
    """Only identical rows tie. The calls share one window, or they could number those rows differently."""
    source, name = b.source(), b.name("win")
    columns = b.some(source.columns, 2, 3)
    frame = b.pick("", f" ROWS {b.pick(*OFFSET_BOUNDS, *OPEN_BOUNDS)}{b.pick(*EXCLUSIONS)}")
    window = f"{partition(b, columns[:1])}ORDER BY {scalars.ordering(b.random, columns[::-1])}{frame}"
    calls = [positional_function(b, columns, name) for _ in range(b.pick(1, 2))]
    return b.select(columns + calls, f"FROM {source} WINDOW {name} AS ({window})", source.rows)


@GROUP.operator()
def window_over_groups(b):
    source = b.source()
    keys = b.some(source.columns, 1, 2)
    function = b.pick("rank()", "sum(count(*))", f"max(count({scalars.column(b.random, source.columns)}))")
    order = scalars.ordering(b.random, b.some([*keys, "count(*)"], 1, 2))
    outputs = [*keys, Expr(f"{function} OVER ({partition(b, keys[:1])}ORDER BY {order})::bigint", Type.INT)]
    return b.select(outputs, f"FROM {source} GROUP BY {commas(keys)}", min(source.rows, 5 ** len(keys)))


@GROUP.operator(2)
def rank_filter(b):
    source = b.source()
    columns = b.some(source.columns)
    function = b.pick("row_number", "rank", "dense_rank")
    order = scalars.ordering(b.random, columns[::-1] if function == "row_number" else columns[-1:])
    place = Expr(f"{function}() OVER ({partition(b, columns[:1])}ORDER BY {order})", Type.INT)
    ranked = b.source(b.select([*columns, place], f"FROM {source}", source.rows))
    outputs = b.pick(ranked.columns, ranked.columns[:-1])
    where = f"{ranked.columns[-1]} {b.pick('= 1', '= 1', '<= 2', '< 4', '= 2')}"
    return b.select(outputs, f"FROM {ranked} WHERE {where}", source.rows * 0.6)


@GROUP.operator()
def join_to_max(b):
    def latest_rows(named):
        rows, again = b.source(named), b.source(named)
        at = b.random.randrange(len(named.columns))
        key, key_again = rows.columns[at], again.columns[at]
        by = b.random.randrange(len(named.columns))
        # Booleans have no max().
        type_ = Type.INT if named.columns[by].type == Type.BOOL else named.columns[by].type
        version, version_again = (scalars.column(b.random, [side.columns[by]], type_) for side in (rows, again))
        extreme = Expr(f"{b.pick('max', 'max', 'min')}({version_again})", type_)
        latest = b.source(b.select([key_again, extreme], f"FROM {again} GROUP BY {key_again}", 5))
        on = f"{key} = {latest.columns[0]} AND {version} = {latest.columns[1]}"
        return b.select(rows.columns, f"FROM {rows} JOIN {latest} ON {on}", rows.rows * 0.5)

    return with_cte(b, latest_rows)
