"""Queries on so many subjects that no catalog is about most of them. They show how near the unrelated gets."""

ENGLISH = (
    "when do swallows migrate", "who composed the ninth symphony", "how deep is the pacific ocean",
    "tax on an inheritance", "teach a puppy to sit", "rules of castling in chess", "why did the roman empire fall",
    "my tomato leaves are turning yellow", "opening hours of the museum", "knitting a scarf",
    "how are glaciers formed", "what does the senate do", "write a wedding speech", "the brakes are squeaking",
    "moons of saturn", "how do I learn to swim", "price of copper", "is it rude to arrive early",
    "medieval cathedrals", "how to tune a violin", "what causes hiccups", "sheep farming in winter",
    "a poem about autumn", "can my landlord raise the rent",
)  # fmt: skip
CHINESE = (
    "燕子什么时候迁徙", "第九交响曲是谁写的", "太平洋有多深", "遗产要交税吗", "怎么训练小狗坐下", "象棋的规则",
    "罗马帝国为什么灭亡", "番茄叶子发黄了", "博物馆几点开门", "织围巾", "冰川是怎么形成的", "议会有什么作用",
    "婚礼致辞怎么写", "刹车有异响", "土星的卫星", "如何学会游泳", "铜的价格", "提前到场不礼貌吗", "中世纪的教堂",
    "小提琴怎么调音", "为什么会打嗝", "冬天养羊", "关于秋天的诗", "房东可以涨租金吗",
)  # fmt: skip
