-- What needs attention. Problems with the same root are one thing to mend.
SELECT object, cause, coalesce(root, 'Something that this role may not see') AS root, since,
       left(problem, 1000) AS problem, hint
FROM freshet.health
ORDER BY since, object
