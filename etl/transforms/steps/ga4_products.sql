-- A view or a cart that lists a whole page of products is no choice, unless just one has a quantity.
WITH counted AS (
    SELECT *, coalesce(TRY_CAST(quantity AS DOUBLE) > 0, false) AS has_quantity,
        count(*) OVER one_event AS products,
        count(CASE WHEN TRY_CAST(quantity AS DOUBLE) > 0 THEN 1 END) OVER one_event AS quantities
    FROM raw
    WINDOW one_event AS (PARTITION BY row_num - nth)
)
SELECT *,
    CASE
        WHEN products = 1 OR lower(event) NOT IN ('view_item', 'add_to_cart') THEN NULL
        WHEN quantities = 1 AND has_quantity THEN NULL
        WHEN quantities <> 1 AND nth = 0 THEN 'event that lists a page of products'
        ELSE 'further product of such a page'
    END AS excluded
FROM counted
