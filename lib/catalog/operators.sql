-- question: operators
-- A row for each binary operator of a user's that could make merging wrong.
--   $1 the statement's operators
-- The search path is ignored, so the answer covers whatever the statement's signs may resolve to.
SELECT -- into: pqbi_operators
    accepted.types AS operands,
    CASE WHEN o.oprname = '=' THEN accepted.types ELSE '' END AS equated,
    CASE WHEN o.oprleft <> o.oprright THEN concat(o.oprleft, ' ', o.oprright) ELSE '' END AS mixed
FROM pg_operator o,
     concat(@types_accepted_as(o.oprleft), ' ', @types_accepted_as(o.oprright)) AS accepted (types)
WHERE o.oid >= @first_user_oid AND o.oprleft <> '0'
  AND o.oprname = ANY (ARRAY(SELECT unnest(@list($1))::name))
  -- The types are those of numbers, among which a literal and a parameter choose differently.
  AND (o.oprname = ANY ('{=,+}') OR o.oprleft <> o.oprright
       OR o.oprleft = ANY ('{20,21,23,700,701,1700}'))
  -- The = of a default operator class is what its type means by equality, as citext's is.
  -- Access methods 403 and 405 are B-tree and hash, in which equality is strategy 3 and 1.
  AND NOT (o.oprname = '=' AND EXISTS (
      SELECT FROM pg_amop a
      WHERE a.amopopr = o.oid
        AND ((a.amopmethod = '403' AND a.amopstrategy = 3)
             OR (a.amopmethod = '405' AND a.amopstrategy = 1))
        AND a.amopfamily = ANY (ARRAY(SELECT k.opcfamily FROM pg_opclass k WHERE k.opcdefault))))

-- fragment: types_accepted_as(operand)
-- The operand's type under its domain, and those that are cast to it implicitly. 0, which
-- stands for any type, if that is a pseudo-type or one more domain.
COALESCE((
    SELECT array_to_string(array_prepend(t.oid, ARRAY(
        SELECT s.castsource FROM pg_cast s WHERE s.casttarget = t.oid AND s.castcontext = 'i')), ' ')
    FROM pg_type t
    WHERE t.typtype <> ALL ('{p,d}')
      AND t.oid = (SELECT CASE WHEN d.typtype = 'd' THEN d.typbasetype ELSE d.oid END
                   FROM pg_type d WHERE d.oid = :operand)), '0')
