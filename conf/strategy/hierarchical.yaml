# within groups and between groups in turn; strategy.group is `node` or a number of ranks
name: hierarchical
group: node
