project('consumers', 'c')

executable('sum-c', 'sum.c', dependencies: dependency('libpqbatch', version: '>= 1.0'))
